"""The node agent: it runs the pods bound to a node and reports their status."""
