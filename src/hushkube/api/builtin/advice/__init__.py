"""Warnings about valid objects that are likely mistakes, or that use something deprecated."""
