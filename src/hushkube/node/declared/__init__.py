"""Nodes that somebody has declared with an annotation, and that the server runs as hollow nodes."""
