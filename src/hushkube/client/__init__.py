"""What controllers and nodes use to reach a cluster."""
