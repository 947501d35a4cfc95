"""FlowSchemas and priority levels."""

from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Rulebook, Strategy

book = Rulebook("flowcontrol.v1")

book.defaults("FlowSchemaSpec", matchingPrecedence=1000)
book.fields("FlowSchemaSpec", matchingPrecedence=c.between(1, 10000))
book.fields("FlowDistinguisherMethod", type=c.one_of("ByNamespace", "ByUser"))
book.fields("PriorityLevelConfigurationReference", name=c.dns_subdomain)
book.fields("Subject", kind=c.one_of("Group", "ServiceAccount", "User"))
book.fields("PriorityLevelConfigurationSpec", type=c.one_of("Exempt", "Limited"))
book.defaults("LimitedPriorityLevelConfiguration", nominalConcurrencyShares=30, lendablePercent=0)
book.defaults("ExemptPriorityLevelConfiguration", nominalConcurrencyShares=0, lendablePercent=0)
book.fields(
    "LimitedPriorityLevelConfiguration ExemptPriorityLevelConfiguration",
    nominalConcurrencyShares=c.non_negative,
    lendablePercent=c.between(0, 100),
)
book.fields("LimitResponse", type=c.one_of("Queue", "Reject"))
book.defaults("QueuingConfiguration", queues=64, handSize=8, queueLengthLimit=50)
book.fields("QueuingConfiguration", queues=c.positive, handSize=c.positive, queueLengthLimit=c.positive)
book.kind("FlowSchema PriorityLevelConfiguration", Strategy(generation=("spec",)))
