"""Dynamic resource allocation. Importing this registers the rules of all its kinds."""

from hushkube.api.builtin.groups.resource import claim_status, claims, slices

__all__ = ["claim_status", "claims", "slices"]
