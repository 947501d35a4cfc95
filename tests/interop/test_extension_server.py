"""Upstream's kube-aggregator as an extension server: a program that is built like metrics-server and its like."""

import base64
import time
from contextlib import ExitStack

from hushkube.api.kinds import API_SERVICES
from hushkube.auth.pki import Pki
from tests.rigs.api import Api, account_token
from tests.rigs.extension import FISH, availability, lead_to_loopback, registered, running_extension
from tests.rigs.ports import free_port
from tests.rigs.process import Hushkube, Process
from tests.rigs.programs import program
from tests.rigs.waiting import until


def test_it_trusts_the_front_proxy_and_asks_the_cluster_about_the_user(tmp_path):
    """It serves no kind of its own that can be handed to it, so it passes the requests on to the test's server."""
    pki = Pki(tmp_path / "pki", time.time())
    pki.server_context(["127.0.0.1", "extension.default.svc"])
    certificate = tmp_path / "pki" / "server.pem"
    port = free_port()
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    with ExitStack() as stack:

        def start(name, **flags):
            argv = [program(name), *(f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items())]
            process = Process(argv, tmp_path / f"{name}.log")
            process.start()
            stack.callback(process.kill)

        start(
            "etcd",
            data_dir=tmp_path / "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=peer,
        )
        cluster = stack.enter_context(Hushkube(tmp_path / "data", "--store", "memory"))
        server = stack.enter_context(running_extension(tmp_path))
        server.serve("sea.test/v1", FISH)
        api = cluster.api()
        lead_to_loopback(api)
        start(
            "kube-aggregator",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            secure_port=port,
            **dict.fromkeys(
                ("kubeconfig", "authentication_kubeconfig", "authorization_kubeconfig"), cluster.kubeconfig
            ),
            **dict.fromkeys(("tls_cert_file", "tls_private_key_file"), certificate),
            **dict.fromkeys(("proxy_client_cert_file", "proxy_client_key_file"), certificate),
        )
        aggregator = Api(cluster.kubeconfig)
        aggregator.credentials = api.credentials._replace(server=f"https://127.0.0.1:{port}", ca_pem=pki.ca_pem)
        aggregator.tls = aggregator.credentials.tls()

        def is_ready():
            try:
                return aggregator.request("GET", "/readyz").code == 200
            except OSError:
                return False

        until(is_ready, 90, 0.1)
        aggregator.create(API_SERVICES.path(), server.api_service("sea.test/v1"))
        until(lambda: availability(aggregator, "v1.sea.test").get("status") == "True", 60)
        outer = server.api_service("sea.test/v1", caBundle=base64.b64encode(pki.ca_pem.encode()).decode())
        outer["spec"]["service"]["port"] = port
        token = account_token(api, "angler", {"apiGroups": ["sea.test"], "resources": ["fish"], "verbs": ["list"]})
        with registered(api, outer):
            api.call("GET", "/apis/sea.test/v1/fish", headers={"Authorization": f"Bearer {token}"}, limit=3)
        (seen,) = (each for each in server.requests if each.target.endswith("limit=3"))
        assert seen.headers["X-Remote-User"] == "system:serviceaccount:default:angler"
        assert seen.headers["X-Remote-Uid"]
