"""The flags that say where a cluster's objects are kept."""

from __future__ import annotations

import os
from functools import wraps
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

import click

from hushkube.cli.options import F
from hushkube.store.etcd.settings import SCHEME, EtcdSettings, parse_url

StoreChoice = Literal["sqlite", "memory"] | EtcdSettings

PASSWORD_VARIABLE = "HUSHKUBE_ETCD_PASSWORD"

_FILES = {
    "--etcd-keyfile": "The key of that certificate.",
    "--etcd-certfile": "A client certificate for etcd. Turns TLS on.",
    "--etcd-cafile": "The CA that signed etcd's certificates. Turns TLS on.",
}


class _EtcdFlags(NamedTuple):
    etcd_cafile: Path | None
    etcd_certfile: Path | None
    etcd_keyfile: Path | None
    etcd_user: str | None
    etcd_password_file: Path | None


def store_options(command: F) -> F:
    """Gives the command one argument, `store`, which is a StoreChoice."""

    @wraps(command)
    def chosen(store: str, **others: Any) -> Any:
        flags = _EtcdFlags(*(others.pop(name) for name in _EtcdFlags._fields))
        return command(store=_choose(store, flags), **others)

    existing = click.Path(exists=True, dir_okay=False, path_type=Path)
    meaning = f"A file whose first line is that user's password. Default: ${PASSWORD_VARIABLE}."
    click.option("--etcd-password-file", type=existing, metavar="FILE", help=meaning)(chosen)
    click.option("--etcd-user", metavar="NAME", help="The user, for an etcd that has `auth enable`.")(chosen)
    for name, meaning in _FILES.items():
        click.option(name, type=existing, metavar="FILE", help=meaning)(chosen)
    meaning = f"sqlite; memory, which lasts only as long as the process; or {SCHEME}HOST:PORT,... for several servers."
    return cast(F, click.option("--store", default="sqlite", show_default=True, metavar="STORE", help=meaning)(chosen))


def _choose(store: str, flags: _EtcdFlags) -> StoreChoice:
    password = os.environb.pop(PASSWORD_VARIABLE.encode(), None)  # so that no program which we start inherits it
    if store == "sqlite" or store == "memory":
        if any(flags):
            raise click.UsageError(f"the --etcd-* flags need --store {SCHEME}HOST:PORT")
        return "sqlite" if store == "sqlite" else "memory"
    if (flags.etcd_certfile is None) != (flags.etcd_keyfile is None):
        raise click.UsageError("--etcd-certfile and --etcd-keyfile go together")
    try:
        if not store.startswith(SCHEME):
            shown = f"...@{store.rpartition('@')[2]}" if "@" in store else store
            raise ValueError(f"{shown!r} is not sqlite, memory or {SCHEME}HOST:PORT,...")
        settings = parse_url(store)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="'--store'") from None
    settings = settings._replace(ca_file=flags.etcd_cafile, cert_file=flags.etcd_certfile, key_file=flags.etcd_keyfile)
    return _with_login(settings, flags, password)


def _with_login(settings: EtcdSettings, flags: _EtcdFlags, inherited: bytes | None) -> EtcdSettings:
    if flags.etcd_user is not None:
        if settings.user is not None:
            raise click.UsageError("give etcd's user in --store or in --etcd-user, and not in both")
        user, _, typed = flags.etcd_user.partition(":")  # as etcdctl takes them
        settings = settings._replace(user=user or None, password=os.fsencode(typed))
    if settings.user is None:
        if flags.etcd_password_file or flags.etcd_user:
            raise click.UsageError("etcd's password needs a user: give --etcd-user NAME")
        return settings
    if settings.password and flags.etcd_password_file:
        raise click.UsageError("give etcd's password after the user or in --etcd-password-file, and not in both")
    password = settings.password or flags.etcd_password_file or inherited
    if not password:
        raise click.UsageError(f"etcd's user needs a password: give --etcd-password-file, or set {PASSWORD_VARIABLE}")
    return settings._replace(password=password)
