"""A real etcd of one or more members, on free loopback ports."""

import json
import re
import socket
import subprocess
import threading
import urllib.request
from contextlib import contextmanager, suppress

from hushkube.store.etcd.settings import EtcdSettings
from tests.rigs.cables import Cable
from tests.rigs.ports import free_port
from tests.rigs.process import Process
from tests.rigs.programs import program
from tests.rigs.waiting import until

ROOT = "--user=root:root"
DATA, HEADERS = 0, 1
PREFACE_BYTES = 24
BALLAST_BYTES = 1_000_000
TLS_HANDSHAKE = b"\x16\x03"
ONLY_H2 = b"\x00\x10\x00\x05\x00\x03\x02h2"  # the extension ALPN of a ClientHello
NO_APPLICATION_PROTOCOL = b"\x15\x03\x03\x00\x02\x02\x78"


class Member(Process):
    """Can be killed and started again."""

    def __init__(self, folder, name, port, peers, scheme, flags):
        self.port = port
        self.endpoint = f"127.0.0.1:{port}"
        own = {
            "name": name,
            "data-dir": folder / name,
            **dict.fromkeys(("listen-client-urls", "advertise-client-urls"), f"{scheme}://{self.endpoint}"),
            **dict.fromkeys(("listen-peer-urls", "initial-advertise-peer-urls"), peers[name]),
            "initial-cluster": ",".join(f"{peer}={url}" for peer, url in peers.items()),
        }
        argv = [program("etcd"), *(f"--{flag}={value}" for flag, value in own.items()), *flags]
        super().__init__(argv, folder / f"{name}.log")

    def is_leader(self):
        if self.popen.poll() is not None:
            return False
        status = json.loads(self._ask("/v3/maintenance/status", b"{}"))
        return status.get("leader") == status["header"]["member_id"]

    def calls(self, method):
        """How many of one kind it has been sent."""
        series = rf'^grpc_server_started_total{{grpc_method="{method}".*}} (\S+)$'
        return sum(map(float, re.findall(series, self._ask("/metrics"), re.MULTILINE)))

    def _ask(self, path, body=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.endpoint}{path}", body, 10) as answer:
            return answer.read().decode()


class Etcd:
    def __init__(self, members):
        self.members = members

    def settings(self, name="hushkube"):
        """Clusters with different names do not see each other, but a compaction by one is one for all."""
        return EtcdSettings(tuple(member.endpoint for member in self.members), name)

    def url(self, name="hushkube"):
        """For `--store`."""
        return str(self.settings(name))

    def leader(self):
        return until(lambda: next(filter(Member.is_leader, self.members), None), 30)

    def ctl(self, *arguments):
        argv = [program("etcdctl"), "--endpoints", ",".join(self.settings().endpoints), *map(str, arguments)]
        return subprocess.run(argv, check=True, text=True, capture_output=True, timeout=60).stdout

    def require_login(self, user, password, prefix):
        """Turns `auth enable` on. `ctl` then needs the argument ROOT."""
        self.ctl("user", "add", "root:root")
        self.ctl("user", "grant-role", "root", "root")
        self.ctl("user", "add", user, f"--new-user-password={password}")
        self.ctl("role", "add", user)
        self.ctl("role", "grant-permission", user, "--prefix", "readwrite", prefix)
        self.ctl("user", "grant-role", user, user)
        self.ctl("auth", "enable")

    def free(self):
        """What an operator does about NOSPACE."""
        self.shrink()
        self.ctl("alarm", "disarm")

    def shrink(self):
        """To well under its quota."""
        self.ctl("del", "ballast")
        revision = json.loads(self.ctl("get", "any", "-w", "json"))["header"]["revision"]
        with suppress(subprocess.CalledProcessError):  # it may be compacted that far already
            self.ctl("compact", "--physical", revision)
        self.ctl("defrag")

    def fill(self):
        """With history of a key that is not ours, until its alarm is raised. Its file may still be under the quota."""
        argv = [program("etcdctl"), "--endpoints", self.members[0].endpoint, "put", "ballast"]
        until(lambda: subprocess.run(argv, input=b"x" * BALLAST_BYTES, capture_output=True).returncode, 60, 0)
        assert "NOSPACE" in self.ctl("alarm", "list")

    def overfill(self):
        """Fills it, and starts it again with a quota that its file is over for certain."""
        self.fill()
        [member] = self.members
        member.kill()
        member.argv.append(f"--quota-backend-bytes={BALLAST_BYTES}")
        member.start()
        until(lambda: member.output.count("ready to serve client requests") > 1, 60)


class WatchStaller(Cable):
    """While `is_stalling`, calls pass, and watches stay open and deliver nothing."""

    is_stalling = False

    def _carry(self, near):
        watches = set()

        def outward(kind, stream, payload):
            if kind == HEADERS and b"Watch/Watch" in payload:
                watches.add(stream)
            return True

        def back(kind, stream, payload):
            if self.is_stalling and stream in watches:
                stalled.add(stream)
            return kind != DATA or stream not in stalled

        stalled = set()
        with suppress(OSError), near, socket.create_connection(self._target) as far:
            self._sockets |= {near, far}
            far.sendall(near.recv(PREFACE_BYTES, socket.MSG_WAITALL))
            answers = threading.Thread(target=_copy_frames, args=(far, near, back), daemon=True)
            answers.start()
            _copy_frames(near, far, outward)
            answers.join()


class Http1Proxy(Cable):
    """Refuses HTTP/2, with or without TLS, and so passes on only the JSON gateway."""

    def _carry(self, near):
        with suppress(OSError), near:
            greeting = near.recv(4096, socket.MSG_PEEK)
            if greeting.startswith(b"PRI "):
                near.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            elif greeting.startswith(TLS_HANDSHAKE) and ONLY_H2 in greeting:
                near.sendall(NO_APPLICATION_PROTOCOL)
            else:
                super()._carry(near)
                return
            while near.recv(4096):
                pass


@contextmanager
def behind_http1(settings):
    """The same settings, by way of such a proxy to the first member."""
    with Http1Proxy(int(settings.endpoints[0].rpartition(":")[2])) as proxy:
        yield settings._replace(endpoints=(proxy.endpoint,))


def _copy_frames(source, sink, passes):
    with suppress(OSError), source.makefile("rb") as frames:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while len(head := frames.read(9)) == 9:
            payload = frames.read(int.from_bytes(head[:3]))
            if passes(head[3], head[5:], payload):
                sink.sendall(head + payload)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


@contextmanager
def running_etcd(folder, members=1, *flags, scheme="http"):
    folder.mkdir(parents=True, exist_ok=True)
    ports = set()
    while len(ports) < 2 * members:
        ports.add(free_port())
    peers = {f"etcd-{number}": f"http://127.0.0.1:{ports.pop()}" for number in range(members)}
    if members == 1:
        flags = ("--heartbeat-interval=10", "--election-timeout=50", *flags)  # so that it elects itself at once
    etcd = Etcd([Member(folder, name, ports.pop(), peers, scheme, flags) for name in peers])
    try:
        for member in etcd.members:
            member.start()
        for member in etcd.members:
            until(lambda m=member: "ready to serve client requests" in m.output or m.popen.poll() is not None, 60, 0.02)
            assert member.popen.poll() is None, member.output
        yield etcd
    finally:
        for member in etcd.members:
            if member.popen is not None:
                member.kill()
