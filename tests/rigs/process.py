"""Real `hushkube` processes, and kubectl pointed at them."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.rigs.api import Api
from tests.rigs.ports import free_port
from tests.rigs.programs import program
from tests.rigs.waiting import until

HUSHKUBE = (installed,) if (installed := os.environ.get("HUSHKUBE_PROGRAM")) else (sys.executable, "-m", "hushkube")
NOBODY = 65534
_READING = "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"
_AS_NOBODY = "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *_READING
UNPRIVILEGED = _AS_NOBODY if os.geteuid() == 0 else ()
"""Goes before a command. It may still read everything, since this Python may be in root's home."""


def processes(test):
    """The ids of the processes whose command line and environment pass a test."""
    found = set()
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if test((folder / "cmdline").read_bytes(), (folder / "environ").read_bytes()):
                found.add(int(folder.name))
    return found


def hushkube(*arguments, check=True):
    """Run a command that ends by itself."""
    done = subprocess.run([*HUSHKUBE, *map(str, arguments)], text=True, capture_output=True, timeout=90)
    assert not check or done.returncode == 0, done.stderr
    return done


class Process:
    """A program with its output in a file. As a context manager it is started, and stopped at the end."""

    def __init__(self, argv, log):
        self.argv = [str(word) for word in argv]
        self.log = log
        self.popen = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def start(self):
        with open(self.log, "ab") as log:
            self.popen = subprocess.Popen(self.argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def send(self, number):
        self.popen.send_signal(number)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def stop(self):
        self.send(signal.SIGCONT)
        self.popen.terminate()
        try:
            self.popen.wait(40)
        except subprocess.TimeoutExpired:
            self.kill()
            raise
        assert "Traceback" not in self.output, self.output


class Reachable:
    """A cluster with a `folder` and a `kubeconfig`."""

    def api(self):
        return Api(self.kubeconfig)

    def command(self, name, *arguments):
        return [program(name), "--kubeconfig", str(self.kubeconfig), *map(str, arguments)]

    def run(self, name, *arguments, stdin=None, check=True):
        """Run kubectl or helm, with a home folder of its own."""
        home = {**os.environ, "HOME": str(self.folder.with_suffix(".home"))}
        done = subprocess.run(
            self.command(name, *arguments), input=stdin, env=home, text=True, capture_output=True, timeout=90
        )
        assert not check or done.returncode == 0, f"{name} {arguments}: {done.stderr}"
        return done

    def kubectl(self, *arguments, stdin=None, check=True):
        return self.run("kubectl", *arguments, stdin=stdin, check=check)


class Hushkube(Process, Reachable):
    """`hushkube up`, by default with no node. `start` returns when it is ready."""

    def __init__(self, folder, *flags, runtime="none", port=None):
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"
        self.port = port or free_port()
        argv = [*HUSHKUBE, "up", "--data-dir", folder, "--port", self.port, "--runtime", runtime, *flags]
        super().__init__(argv, folder.with_suffix(".log"))

    def start(self):
        before = self.output.count("export KUBECONFIG") if self.log.exists() else 0
        super().start()
        until(lambda: self.output.count("export KUBECONFIG") > before or self.popen.poll() is not None, 60, 0.01)
        assert self.popen.poll() is None, self.output


@contextmanager
def agent(cluster, command, *flags, log):
    """`hushkube node` or `hushkube hollow`, joined to a cluster."""
    with Process([*HUSHKUBE, command, "--kubeconfig", cluster.kubeconfig, *flags], log) as process:
        yield process
