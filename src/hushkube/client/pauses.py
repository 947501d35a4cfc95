"""Honouring a server that asks its clients to wait."""

MAX_PAUSES = 5
"""How often a request is sent again after a 429 that says when to."""
LONGEST_PAUSE = 60


def asked_pause(retry_after: str | None) -> int | None:
    """The seconds after which a refused request may be sent again, if the answer says so."""
    if not retry_after or not retry_after.isdecimal():
        return None
    return min(int(retry_after[:9]), LONGEST_PAUSE)
