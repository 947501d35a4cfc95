"""Logs, exec, attach, port-forward and proxy: from a client's protocol to a stream that the node has dialled."""
