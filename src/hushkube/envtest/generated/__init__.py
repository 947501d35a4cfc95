"""Facts of upstream, written by scripts/generate_feature_gates.py."""
