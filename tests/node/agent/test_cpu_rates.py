import pytest

from hushkube.node.agent.cpu_rates import CpuRates


@pytest.mark.parametrize(
    ("readings", "last"),
    [
        ({0: 100}, None),
        ({0: 100, 0.2: 120}, None),
        ({0: 100, 0.5: 150}, (100, 0.5, 150)),
        ({0: 0, 15: 150, 30: 600}, (30, 15, 600)),
        ({0: 0, 2: 0, 4: 0, 10: 0, 12: 120}, (10, 12, 120)),
        ({0: 0, 31: 900}, None),
        ({0: 0, 31: 900, 32: 905}, (5, 1, 905)),
        ({0: 500, 1: 100, 2: 140}, (20, 2, 540)),
    ],
    ids=["first", "too soon", "second", "autoscaler", "often", "stale", "after stale", "a process has ended"],
)
def test_a_rate_is_the_mean_since_a_reading_that_is_neither_too_new_nor_too_old(readings, last):
    rates = CpuRates()
    assert [rates.add("a", cpu_time, now) for now, cpu_time in readings.items()][-1] == last
