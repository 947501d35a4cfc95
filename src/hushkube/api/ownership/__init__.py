"""Who owns which field: `managedFields` for every write, and server-side apply."""

from hushkube.api.ownership.ledger import Ledger

__all__ = ["Ledger"]
