"""Failure and time on demand. None of this exists unless the cluster was started for testing."""
