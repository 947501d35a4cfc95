"""NetworkPolicies, enforced with nftables in the node's namespace."""
