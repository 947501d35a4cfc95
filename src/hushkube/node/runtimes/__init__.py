"""What a container is: a process of the host, or a state machine on a timer."""
