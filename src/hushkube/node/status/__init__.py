"""What a node reports of itself and its pods, and when."""
