"""What is added to a write, or refuses it, because of the rest of the cluster."""
