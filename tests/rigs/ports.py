"""Ports for servers that a test starts, and may start again."""

import os
import socket

# Below the node ports of Services, and below the range that the kernel gives to outgoing connections.
PORTS = range(20000, 30000)

_reservations = []


def free_port():
    """A port that nothing listens on, and that no other test is given for as long as this test process lives."""
    while True:
        port = PORTS[int.from_bytes(os.urandom(2)) % len(PORTS)]
        if _reserve(port) and _is_unused(port):
            return port


def _reserve(port):
    """Test processes agree among themselves by holding the same number as a UDP port, 10,000 further down."""
    reservation = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        reservation.bind(("127.0.0.1", port - len(PORTS)))
    except OSError:
        reservation.close()
        return False
    _reservations.append(reservation)
    return True


def _is_unused(port):
    for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
        with socket.socket(socket.AF_INET, kind) as trial:
            try:
                trial.bind(("0.0.0.0", port))
            except OSError:
                return False
    return True
