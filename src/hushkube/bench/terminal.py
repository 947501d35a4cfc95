"""Progress bars and the table of results."""

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from hushkube.bench.results import BenchReport


def progress_bars() -> Progress:
    """On standard error, and only if that is a terminal."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    return Progress(*columns, console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal)


def print_table(report: BenchReport) -> None:
    table = Table("Figure", title=Text(report.title), title_justify="left", box=None, pad_edge=False)
    for run in report.runs:
        table.add_column(run.name, justify="right")
    table.add_column("Unit")
    table.add_column("Objective")
    for label, unit, cells, objective in report.rows():
        verdict = (
            Text(f"{objective} MISSED", "bold red") if any(missed for _, missed in cells) else Text(objective, "green")
        )
        table.add_row(label, *(Text(value, "bold red" * missed) for value, missed in cells), unit, verdict)
    Console().print(table)
