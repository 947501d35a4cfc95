"""Token requests and reviews."""

from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import KindRules, Rulebook

book = Rulebook("authentication.v1")

book.free("TokenRequestSpec", "audiences")
book.free("TokenRequestStatus")
book.defaults("TokenRequestSpec", expirationSeconds=3600)
book.fields("TokenRequestSpec", expirationSeconds=c.between(600, 2**32))
book.kind("TokenReview SelfSubjectReview", KindRules(stored=False))
