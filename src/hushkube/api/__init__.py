"""The vocabulary of the Kubernetes API. Nothing here does I/O, apart from reading its own tables."""
