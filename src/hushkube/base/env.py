"""What every part is handed instead of reaching for a global."""

from dataclasses import dataclass, field
from random import Random

from hushkube.base.clock import Clock
from hushkube.base.metrics import Metrics

_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # no vowels, so no words


@dataclass(frozen=True)
class Env:
    """The clock, the source of randomness and the metrics of one cluster or agent. Tests give their own."""

    clock: Clock = field(default_factory=Clock)
    random: Random = field(default_factory=Random)
    metrics: Metrics = field(default_factory=Metrics)

    def generate_name(self, prefix: str) -> str:
        """A name for `generateName: prefix`, at most 63 characters long."""
        return prefix[:58] + "".join(self.random.choices(_NAME_LETTERS, k=5))

    def new_uid(self) -> str:
        text = f"{self.random.getrandbits(128):032x}"
        return f"{text[:8]}-{text[8:12]}-4{text[13:16]}-{'89ab'[int(text[16], 16) & 3]}{text[17:20]}-{text[20:]}"

    def backoff(self, failures: int, first: float, most: float) -> float:
        """The pause after `failures` failures in a row: doubling from `first` to `most`, less up to a fifth."""
        return min(first * 2.0 ** min(failures - 1, 40), most) * self.random.uniform(0.8, 1.0)
