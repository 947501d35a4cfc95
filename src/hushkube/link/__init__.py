"""The node link's messages and state machines, with no I/O. `docs/link.md` specifies the protocol."""
