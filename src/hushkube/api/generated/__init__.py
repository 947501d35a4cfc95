"""Facts about upstream's types. `python scripts/generate_schemas.py BIN` writes `facts/` and `types.pyi`.

`scripts/generate_flow_control.py` writes `flow_control.json`.
"""
