"""Upstream Kubernetes on loopback, as the oracle: etcd, kube-apiserver and, if asked, its controllers and scheduler."""

import secrets
import time
from contextlib import ExitStack, contextmanager

from hushkube.auth.pki import Pki
from hushkube.client.credentials import Credentials
from hushkube.client.kubeconfig_writer import admin_kubeconfig
from tests.rigs.ports import free_port
from tests.rigs.process import Process, Reachable
from tests.rigs.programs import program
from tests.rigs.waiting import until


class Upstream(Reachable):
    def __init__(self, folder):
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"
        self.processes = []
        self.ready_at = None

    def is_ready(self):
        try:
            return self.api().request("GET", "/readyz").code == 200
        except OSError:
            return False


@contextmanager
def running_upstream(folder, *, controllers=True, **server_flags):
    """The controllers' and the scheduler's rate limits are lifted."""
    folder.mkdir(exist_ok=True)
    upstream = Upstream(folder)
    port = free_port()
    token = secrets.token_hex(16)
    pki = Pki(folder / "pki", time.time())
    keys = folder / "pki"
    pki.server_context(["127.0.0.1"])
    (keys / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    upstream.kubeconfig.write_bytes(admin_kubeconfig(Credentials(f"https://127.0.0.1:{port}", pki.ca_pem, token)))
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    with ExitStack() as stack:

        def start(name, **flags):
            argv = [program(name), *(f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items())]
            upstream.processes.append(process := Process(argv, folder / f"{name}.log"))
            process.start()
            stack.callback(process.kill)

        start(
            "etcd", data_dir=folder / "etcd", listen_client_urls=etcd, advertise_client_urls=etcd, listen_peer_urls=peer
        )
        start(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=port,
            endpoint_reconciler_type="none",
            tls_cert_file=keys / "server.pem",
            tls_private_key_file=keys / "server.pem",
            token_auth_file=keys / "tokens.csv",
            authorization_mode="Node,RBAC",
            allow_privileged="true",
            service_cluster_ip_range="10.96.0.0/16",
            service_account_issuer="https://kubernetes.default.svc",
            service_account_key_file=keys / "server.pem",
            service_account_signing_key_file=keys / "server.pem",
            **server_flags,
        )
        until(upstream.is_ready, 90, 0.1)
        upstream.ready_at = time.monotonic()
        if controllers:
            client = {"kubeconfig": upstream.kubeconfig, "leader_elect": "false", "secure_port": 0}
            client |= {"kube_api_qps": 5000, "kube_api_burst": 5000}
            signing = {"service_account_private_key_file": keys / "server.pem", "root_ca_file": keys / "ca.crt"}
            start("kube-controller-manager", **client, **signing)
            start("kube-scheduler", **client)
            until(lambda: upstream.api().get("/api/v1/namespaces/default/serviceaccounts/default"), 60, 0.1)
        yield upstream
