"""Leases."""

from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Rulebook

book = Rulebook("coordination.v1")

book.disabled("LeaseSpec", "strategy preferredHolder")
book.fields("LeaseSpec", leaseDurationSeconds=c.positive, leaseTransitions=c.non_negative)
