"""Defaults, checks and strategies, in one module for each API group. See `api.schema.rulebook`."""
