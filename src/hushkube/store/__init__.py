"""The revision log and the watch cache over it."""
