"""What a pod's volumes hold, and where they are on disk."""
