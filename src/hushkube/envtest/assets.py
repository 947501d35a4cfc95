"""The folder that `KUBEBUILDER_ASSETS` names: three shell scripts."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shlex
import sys
from pathlib import Path

from hushkube.base.errors import FatalError
from hushkube.base.files import write_file
from hushkube.envtest.program import ERRORS_FILE

_HEADING = "#!/bin/sh\n# Written by `hushkube envtest`.\n"
_VARIABLES = {
    "etcd": "TEST_ASSET_ETCD",
    "kube-apiserver": "TEST_ASSET_KUBE_APISERVER",
    "kubectl": "TEST_ASSET_KUBECTL",
}

# envtest asks for the help before each start, and passes a few flags only if a line there begins with them.
_SERVER = """\
case $1 in -h | --help) printf '%s\\n' {help}; exit 0 ;; esac
python={python}
if [ ! -x "$python" ]; then
    printf '%s: %s is gone: run `hushkube envtest` again\\n' {name} "$python" | tee -a "${{0%/*}}/{errors}" >&2
    exit 1
fi
exec "$python" -P -m {module} "$0" "$PPID" "$@"
"""
_HELP = {
    "etcd": "hushkube's stand-in for etcd under envtest.\n  --unsafe-no-fsync  Do not wait for the disk.",
    "kube-apiserver": "hushkube's stand-in for kube-apiserver under envtest. It refuses a flag that it cannot honour.",
}
_KUBECTL = """\
set -f
IFS=:
for folder in $PATH; do
    found=${folder:-.}/kubectl
    if [ -f "$found" ] && [ -x "$found" ] && ! head -c 64 "$found" | grep -q 'hushkube envtest'; then
        exec "$found" "$@"
    fi
done
echo 'kubectl: hushkube has no kubectl of its own, and there is none on the PATH: install one' >&2
exit 127
"""


def default_folder() -> Path:
    """One for each installation, since the scripts name its Python."""
    import platformdirs

    installation = hashlib.sha256(os.fsencode(sys.executable)).hexdigest()[:12]
    return platformdirs.user_cache_path("hushkube") / "envtest" / installation


def write_assets(folder: Path) -> None:
    """Several processes may do this at once, also while the scripts are in use. Raises FatalError."""
    scripts = {
        "etcd": _server_script("etcd", "hushkube.envtest.etcd"),
        "kube-apiserver": _server_script("kube-apiserver", "hushkube.envtest.apiserver"),
        "kubectl": _KUBECTL,
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            _write_scripts(folder, scripts)
        finally:
            os.close(lock)
    except OSError as error:
        why = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise FatalError(f"cannot write envtest's programs to {folder}: {why}. Name another folder") from None


def variables(folder: Path) -> dict[str, str]:
    """What makes a suite use the folder, even if its Makefile sets `KUBEBUILDER_ASSETS` from setup-envtest."""
    return {
        **{variable: str(folder / name) for name, variable in _VARIABLES.items()},
        "KUBEBUILDER_ASSETS": str(folder),
        "ENVTEST_USE_ENV": "true",
        "ENVTEST_INSTALLED_ONLY": "true",
    }


def _server_script(name: str, module: str) -> str:
    python = shlex.quote(sys.executable)
    return _SERVER.format(help=shlex.quote(_HELP[name]), python=python, name=name, errors=ERRORS_FILE, module=module)


def _write_scripts(folder: Path, scripts: dict[str, str]) -> None:
    """A real kubectl that is there stays, and serves."""
    foreign = [name for name in scripts if _is_foreign(folder / name)]
    for name in foreign:
        if name != "kubectl":
            raise FatalError(f"{folder / name} was not written by hushkube: remove it, or name another folder")
    for name, script in scripts.items():
        path = folder / name
        text = os.fsencode(_HEADING + script)
        if name not in foreign and not (os.access(path, os.X_OK) and path.read_bytes() == text):
            write_file(path, text, 0o755)


def _is_foreign(path: Path) -> bool:
    if not path.exists():
        return False
    with path.open("rb") as file:
        return file.read(len(_HEADING)) != _HEADING.encode()
