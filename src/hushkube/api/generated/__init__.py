"""Facts about upstream's types. `python scripts/generate_schemas.py BIN` writes `facts/` and `types.pyi`."""
