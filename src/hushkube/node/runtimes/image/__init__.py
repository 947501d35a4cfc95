"""Containers from real images, without root. It is the process runtime with another source of files."""
