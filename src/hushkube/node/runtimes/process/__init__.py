"""Containers as sandboxed processes that run the host's programs."""
