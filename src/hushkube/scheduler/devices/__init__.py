"""Dynamic resource allocation. It is loaded with the first pod that has a claim."""
