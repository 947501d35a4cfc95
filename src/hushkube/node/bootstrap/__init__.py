"""A node's own credentials: getting them with a token, keeping them, and renewing them."""
