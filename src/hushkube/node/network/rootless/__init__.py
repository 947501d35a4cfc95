"""A network of pods inside a user namespace, which needs no root."""
