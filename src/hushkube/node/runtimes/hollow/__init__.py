"""Simulated containers, which run nothing."""
