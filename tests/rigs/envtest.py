"""Starts a folder's etcd and kube-apiserver as controller-runtime's envtest does. They may be ours or upstream's."""

import json
import re
import ssl
import subprocess
import time
from base64 import b64encode
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path

from tests.rigs.api import Api
from tests.rigs.certificates import certify
from tests.rigs.ports import free_port
from tests.rigs.programs import program

POLL_SECONDS = 0.1
PATIENCE_SECONDS = 90


class DidNotStart(Exception):
    """With the program's output."""


def upstream_assets():
    return Path(program("kube-apiserver")).parent


class ControlPlane:
    """`flags` are added to the server's, and one of `without` is left out. As a context manager, it runs."""

    def __init__(self, assets, folder, *flags, without=(), env=None):
        self.assets = assets
        self.folder = folder
        self.flags = flags
        self.without = without
        self.env = env
        self.port = free_port()
        self.etcd_port = free_port()
        self.processes = {}
        self.certs = folder / "certs"
        self.certs.mkdir(parents=True)
        self._ca = certify("envtest-environment", ca=True)
        self._client_ca = certify("envtest-environment", ca=True)
        serving = certify("localhost", self._ca, loopback=True)
        signer = certify("envtest-environment", ca=True)
        files = {"apiserver.crt": serving.pem, "apiserver.key": serving.key_pem, "sa-signer.crt": signer.pem}
        files |= {"sa-signer.key": signer.key_pem, "client-cert-auth-ca.crt": self._client_ca.pem}
        for name, pem in files.items():
            (self.certs / name).write_bytes(pem)
        self.kubeconfig = self.add_user("admin", "system:masters")

    def __enter__(self):
        try:
            self.start_etcd()
            self.start_server()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in reversed([*self.processes]):
            self.stop(name)

    def add_user(self, name, *groups):
        """Returns a kubeconfig. The server is not told."""
        holder = certify(name, self._client_ca, groups=groups)
        server = f"https://127.0.0.1:{self.port}"
        cluster = {"server": server, "certificate-authority-data": b64encode(self._ca.pem).decode()}
        user = {"client-certificate-data": b64encode(holder.pem).decode()}
        user["client-key-data"] = b64encode(holder.key_pem).decode()
        config = {
            "current-context": "envtest",
            "clusters": [{"name": "envtest", "cluster": cluster}],
            "users": [{"name": "envtest", "user": user}],
            "contexts": [{"name": "envtest", "context": {"cluster": "envtest", "user": "envtest"}}],
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def api(self):
        return Api(self.kubeconfig)

    def start_etcd(self):
        url = f"http://127.0.0.1:{self.etcd_port}"
        flags = {"listen-client-urls": url, "advertise-client-urls": url, "listen-peer-urls": "http://localhost:0"}
        flags["data-dir"] = self.folder / "etcd"
        if self._has_flag("etcd", "unsafe-no-fsync"):
            flags["unsafe-no-fsync"] = "true"
        self._start("etcd", flags, (), lambda: HTTPConnection("127.0.0.1", self.etcd_port), "/health")

    def start_server(self):
        flags = {
            "allow-privileged": "true",
            "authorization-mode": "RBAC",
            "bind-address": "127.0.0.1",
            "cert-dir": self.certs,
            "client-ca-file": self.certs / "client-cert-auth-ca.crt",
            "disable-admission-plugins": "ServiceAccount",
            "etcd-servers": f"http://127.0.0.1:{self.etcd_port}",
            "secure-port": self.port,
            "service-account-issuer": f"https://127.0.0.1:{self.port}/",
            "service-account-key-file": self.certs / "sa-signer.crt",
            "service-account-signing-key-file": self.certs / "sa-signer.key",
            "service-cluster-ip-range": "10.0.0.0/24",
            # Upstream cannot do without these two on a machine with no default route.
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
        }
        assert not self._has_flag("kube-apiserver", "insecure-port")
        flags = {name: value for name, value in flags.items() if name not in self.without}
        trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trusting.check_hostname = False
        trusting.verify_mode = ssl.CERT_NONE
        self._start(
            "kube-apiserver",
            flags,
            self.flags,
            lambda: HTTPSConnection("127.0.0.1", self.port, context=trusting),
            "/healthz",
        )

    def stop(self, name):
        process = self.processes.pop(name)
        process.terminate()
        try:
            process.wait(PATIENCE_SECONDS)
        finally:
            process.kill()

    def output(self, name):
        return (self.folder / f"{name}.log").read_text()

    def _has_flag(self, name, flag):
        help_ = subprocess.run([self.assets / name, "--help"], check=True, capture_output=True, text=True, env=self.env)
        return re.search(rf"(?m)^\s*--{flag}\b", help_.stdout + help_.stderr)

    def _start(self, name, flags, more, connect, health):
        argv = [self.assets / name, *(f"--{flag}={value}" for flag, value in sorted(flags.items())), *more]
        with open(self.folder / f"{name}.log", "ab") as log:
            process = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self.env, process_group=0
            )
        self.processes[name] = process
        deadline = time.monotonic() + PATIENCE_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError, HTTPException), closing(connect()) as connection:
                connection.timeout = PATIENCE_SECONDS
                connection.request("GET", health)
                if connection.getresponse().status == 200:
                    return
            time.sleep(POLL_SECONDS)
        raise DidNotStart(self.output(name))
