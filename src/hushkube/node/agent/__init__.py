"""The node agent: which pods a node has, and what its transport tells it."""
