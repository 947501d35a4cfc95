"""The contract between a pod's life and a runtime."""
