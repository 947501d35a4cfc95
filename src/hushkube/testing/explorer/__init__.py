"""Finds an operator's bugs by disturbing it. `docs/reference/explore.md` says how."""
