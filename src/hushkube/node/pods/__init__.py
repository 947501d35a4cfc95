"""One pod's life on a node, the same on every runtime."""
