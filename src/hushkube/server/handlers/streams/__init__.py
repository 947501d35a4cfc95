"""Logs, exec, attach, port-forward and proxy: from a client's request to a stream of the pod's node."""
