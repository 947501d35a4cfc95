"""A process node's network: pod addresses, Services, DNS and the way out. docs/reference/network.md has the picture."""
