"""The HTTP face of the registry, and the server's end of the node link."""
