"""What the agents of hollow nodes do beyond those of real ones."""
