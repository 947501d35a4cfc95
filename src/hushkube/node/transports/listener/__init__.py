"""The port at which a node with no link serves logs, exec, attach and port-forward, as a kubelet does."""
