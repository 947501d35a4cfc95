"""The node's state folder."""
