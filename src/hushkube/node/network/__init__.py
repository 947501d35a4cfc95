"""A node's network: pod addresses, Services, DNS and egress. docs/reference/network.md has the picture."""
