"""Run `python -m benchmarks.growth [PATTERN]...`. It exits with 1 if a case grows clearly faster than its size."""

import gc
import statistics
import sys
from fnmatch import fnmatch

import click

from benchmarks.figures import spread
from benchmarks.growth import CASES
from benchmarks.growth.scene import cpu_seconds

FACTOR = 10


def measure(case, size, runs):
    """The median CPU seconds at both sizes, and the ratio of each pair of runs."""
    cpu_seconds(case, 2)  # imports and compiled schemas are not counted
    gc.freeze()
    pairs = [(cpu_seconds(case, size), cpu_seconds(case, size * FACTOR)) for _ in range(runs)]
    small, large = map(statistics.median, zip(*pairs, strict=True))
    return small, large, [much / little for little, much in pairs]


@click.command()
@click.argument("patterns", nargs=-1)
@click.option("--runs", default=5, show_default=True, help="How often the two sizes take turns.")
@click.option("--scale", default=1.0, show_default=True, help="Multiplies each case's own N.")
@click.option("--list", "only_list", is_flag=True, help="Only print the cases.")
def main(patterns, runs, scale, only_list):
    """Measure the cases whose names match a pattern such as 'storage/*', or else all."""
    chosen = [case for name, case in CASES.items() if any(fnmatch(name, each) for each in patterns or ["*"])]
    if not chosen:
        raise click.UsageError("no case has such a name: see --list")
    if only_list:
        click.echo("\n".join(f"{case.name:58} {case.play.__doc__}" for case in chosen))
        return
    click.echo(f"{'case':58} {'N':>5} {'at N':>8} {'at 10 N':>8}  ratio")
    too_steep = []
    for case in chosen:
        size = max(round(case.size * scale), 1)
        small, large, ratios = measure(case, size, runs)
        click.echo(f"{case.name:58} {size:5} {small:6.3f} s {large:6.3f} s  {spread(ratios)}")
        if statistics.median(ratios) > case.limit:
            too_steep.append(case.name)
    if too_steep:
        click.echo(f"These are over their limit: {', '.join(too_steep)}")
        sys.exit(1)


if __name__ == "__main__":
    main()
