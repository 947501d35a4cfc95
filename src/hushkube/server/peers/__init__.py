"""Servers that share a store: who is alive, who leads, and streams from one to another."""
