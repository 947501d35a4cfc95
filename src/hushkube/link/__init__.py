"""The node link's messages and state machines, with no I/O. `docs/internals/link.md` specifies the protocol."""
