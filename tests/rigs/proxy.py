"""A proxy on loopback that speaks HTTP CONNECT and SOCKS 5, and leads every connection to one local port."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class _Handler(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        is_socks = self.request.recv(1, socket.MSG_PEEK) == b"\x05"
        self.server.asked.append(self._socks() if is_socks else self._connect())
        with socket.create_connection(("127.0.0.1", self.server.target)) as far, suppress(OSError):
            others = {far: self.request, self.request: far}
            while ready := select.select(list(others), [], [], 60)[0]:
                data = ready[0].recv(1 << 16)
                if not data:
                    return
                others[ready[0]].sendall(data)

    def _connect(self):
        target = self.rfile.readline().split()[1].decode()
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return target

    def _socks(self):
        self._read(self._read(2)[1])
        self.wfile.write(b"\x05\x00")
        assert self._read(4)[3] == 3, "the proxy is to look the name up"
        host = self._read(self._read(1)[0]).decode()
        port = int.from_bytes(self._read(2))
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return f"{host}:{port}"

    def _read(self, count):
        return self.request.recv(count, socket.MSG_WAITALL)


@contextmanager
def running_proxy(target_port):
    """Its `asked` lists the addresses that clients wanted."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler) as proxy:
        proxy.daemon_threads = True
        proxy.target = target_port
        proxy.asked = []
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
