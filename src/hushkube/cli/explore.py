"""`hushkube explore`."""

from __future__ import annotations

import json
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from hushkube.base.errors import FatalError
from hushkube.base.terminal import say
from hushkube.cli.options import DURATION

if TYPE_CHECKING:
    from hushkube.testing import Exploration

COULD_NOT_EXPLORE = 1
HAS_FINDINGS = 3
INTERRUPTED = 130
PROGRESS_SECONDS = 10
"""Between two counts of progress, where they do not go to a terminal."""


class _Options(NamedTuple):
    scenario: str
    budget: float | None
    jobs: int | None
    only: Sequence[str]
    replay: str
    keep: bool
    as_json: bool
    junit: Path | None
    report: Path | None


@click.command(short_help="Find an operator's bugs, by disturbing it at each moment of a scenario.")
@click.argument("scenario")
@click.option(
    "--budget", type=DURATION, metavar="DURATION", help="Stop after so long. The likeliest faults come first."
)
@click.option("--jobs", type=click.IntRange(1, 256), metavar="N", help="Clusters at once. Default: 6 for each core.")
@click.option("--only", multiple=True, metavar="PATTERN", help="Try only IDs such as 'kill-*'. May be repeated.")
@click.option("--replay", default="", metavar="ID", help="Run only this disturbance.")
@click.option("--keep", is_flag=True, help="With --replay: leave its cluster and operator running until Ctrl-C.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--junit", type=click.Path(path_type=Path), metavar="FILE", help="Also write JUnit XML.")
@click.option("--report", type=click.Path(path_type=Path), metavar="FILE.html", help="Also write a page of timelines.")
def command(**given: Any) -> None:
    """Run the operator of the file SCENARIO again and again: kill it, fail its writes, withhold its events.

    Each outcome is compared with the undisturbed one. The exit status is 0 for no findings, 3 for some, and 1 if the
    scenario could not be explored.
    """
    from hushkube.testing import ClusterError

    options = _Options(**given)
    if options.replay and (options.only or options.budget):
        raise click.UsageError("--replay runs one disturbance, so it takes neither --only nor --budget")
    if options.keep and not options.replay:
        raise click.UsageError("--keep needs --replay, to say whose cluster is kept")
    if options.budget == 0:
        raise click.UsageError("--budget must be above zero")
    progress = _Progress()
    try:
        status = _explore(options, progress)
    except (ClusterError, FatalError) as error:
        progress.clear()
        for line in f"hushkube: {error}".splitlines() + getattr(error, "__notes__", []):
            say(line, file=sys.stderr)
        if options.as_json:
            say(json.dumps({"error": str(error)}))
        status = COULD_NOT_EXPLORE
    except KeyboardInterrupt:
        progress.clear()
        status = INTERRUPTED
    sys.exit(status)


def _explore(options: _Options, progress: _Progress) -> int:
    from hushkube.testing.explorer.scenario_file import read_scenario
    from hushkube.testing.explorer.search import Explorer

    for path in filter(None, (options.junit, options.report)):
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise FatalError(f"cannot write {path}: it must be a file in a directory that you may write to")
    explorer = Explorer(read_scenario(options.scenario), options.jobs, progress.show)
    if not options.replay:
        exploration = explorer.explore(options.budget, options.only)
        progress.clear()
        return _present(exploration, options)
    with explorer.replay(options.replay) as (exploration, cluster):
        status = _present(exploration, options)
        if options.keep:
            with suppress(KeyboardInterrupt):
                signal.signal(signal.SIGTERM, signal.default_int_handler)
                say("The cluster and the operator run until Ctrl-C. In another terminal:", file=sys.stderr)
                say(f"export KUBECONFIG={cluster.kubeconfig}", file=sys.stderr)
                while True:
                    signal.pause()
        return status


def _present(exploration: Exploration, options: _Options) -> int:
    from hushkube.testing.explorer import reports

    for line in (reports.as_json(exploration) if options.as_json else str(exploration)).splitlines():
        say(line)
    writers: dict[Callable[[Exploration], str], Path | None] = {
        reports.as_junit: options.junit,
        reports.as_page: options.report,
    }
    for render, path in writers.items():
        try:
            if path is not None:
                path.write_text(render(exploration), encoding="utf-8")
        except OSError as error:
            raise FatalError(f"cannot write {path}: {error.strerror}") from None
    return HAS_FINDINGS if exploration.findings else 0


class _Progress:
    """On standard error. On a terminal, each count replaces the one before."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._shown_at = 0.0

    def show(self, text: str) -> None:
        is_count = text.startswith("Tried")
        if self._is_terminal:
            self._write(f"\r\x1b[K{text}" if is_count else f"\r\x1b[K{text}\n")
        elif not is_count or time.monotonic() > self._shown_at + PROGRESS_SECONDS:
            self._shown_at = time.monotonic()
            self._write(f"{text}\n")

    def clear(self) -> None:
        if self._is_terminal:
            self._write("\r\x1b[K")

    def _write(self, text: str) -> None:
        with suppress(OSError):
            print(text, end="", file=sys.stderr, flush=True)
