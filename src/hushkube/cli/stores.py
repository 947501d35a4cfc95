"""The flags that say where a cluster's objects are kept."""

from __future__ import annotations

from functools import wraps
from pathlib import Path
from typing import Any, Literal, cast

import click

from hushkube.cli.options import F
from hushkube.store.etcd.settings import SCHEME, EtcdSettings, parse_url

StoreChoice = Literal["sqlite", "memory"] | EtcdSettings

_FILES = {
    "--etcd-keyfile": "The key of that certificate.",
    "--etcd-certfile": "A client certificate for etcd. Turns TLS on.",
    "--etcd-cafile": "The CA that signed etcd's certificates. Turns TLS on.",
}


def store_options(command: F) -> F:
    """Gives the command one argument, `store`, which is a StoreChoice."""

    @wraps(command)
    def chosen(store: str, etcd_cafile: Path, etcd_certfile: Path, etcd_keyfile: Path, **others: Any) -> Any:
        return command(store=_choose(store, etcd_cafile, etcd_certfile, etcd_keyfile), **others)

    for name, meaning in _FILES.items():
        existing = click.Path(exists=True, dir_okay=False, path_type=Path)
        click.option(name, type=existing, metavar="FILE", help=meaning)(chosen)
    meaning = f"sqlite; memory, which lasts only as long as the process; or {SCHEME}HOST:PORT,... for several servers."
    return cast(F, click.option("--store", default="sqlite", show_default=True, metavar="STORE", help=meaning)(chosen))


def _choose(store: str, ca_file: Path | None, cert_file: Path | None, key_file: Path | None) -> StoreChoice:
    if store == "sqlite" or store == "memory":
        if ca_file or cert_file or key_file:
            raise click.UsageError(f"the --etcd-* flags need --store {SCHEME}HOST:PORT")
        return "sqlite" if store == "sqlite" else "memory"
    if (cert_file is None) != (key_file is None):
        raise click.UsageError("--etcd-certfile and --etcd-keyfile go together")
    try:
        if not store.startswith(SCHEME):
            raise ValueError(f"{store!r} is not sqlite, memory or {SCHEME}HOST:PORT,...")
        return parse_url(store)._replace(ca_file=ca_file, cert_file=cert_file, key_file=key_file)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="'--store'") from None
