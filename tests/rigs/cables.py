"""Loopback relays that can be cut. What is sent meanwhile arrives once they are mended, as TCP would have it."""

import socket
import threading
from contextlib import suppress


class Cable:
    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port = self._listener.getsockname()[1]
        self.endpoint = f"127.0.0.1:{self.port}"
        self._outward = threading.Event()
        self._back = threading.Event()
        self._sockets = {self._listener}
        self._frozen = set()
        self.mend()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _shut(*self._sockets)
        self._listener.close()
        self.mend()

    @property
    def connections(self):
        return len(self._sockets) // 2

    def cut(self, *, requests=True):
        """Hold back the answers, and by default the requests too."""
        self._back.clear()
        if requests:
            self._outward.clear()

    def freeze(self):
        """The connections that are open now carry nothing ever again. New ones work."""
        self._frozen |= self._sockets

    def mend(self):
        self._outward.set()
        self._back.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=self._listener.accept()[:1], daemon=True).start()

    def _carry(self, near):
        with suppress(OSError), near, socket.create_connection(self._target) as far:
            self._sockets |= {near, far}
            back = threading.Thread(target=_copy, args=(far, near, self._back, self._frozen), daemon=True)
            back.start()
            _copy(near, far, self._outward, self._frozen, linger=back)
            back.join()
            self._sockets -= {near, far}


def _copy(source, sink, passable, frozen, linger=None):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            passable.wait()
            if source not in frozen:
                sink.sendall(data)
    if source in frozen:
        return
    passable.wait()
    if linger is not None:
        linger.join(0.3)  # a server drops a request whose client it sees leave
    _shut(sink)


def _shut(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
