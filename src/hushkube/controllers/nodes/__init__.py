"""Nodes that fail or go away, and what becomes of their pods."""
