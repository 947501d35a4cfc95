"""What the cluster is doing, and who is asking it for what."""
