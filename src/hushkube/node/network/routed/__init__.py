"""A containerd node's network: made as root, linked to the host, and joined to those of other nodes."""
