"""An exploration as JSON, as JUnit XML and as a page."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict
from html import escape
from xml.etree import ElementTree

from hushkube.base.terminal import printable
from hushkube.testing.explorer.results import Exploration, Finding

_STYLE = """
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; vertical-align: top; padding: .15rem .6rem; border-bottom: 1px solid #8884; }
td:last-child, li, pre { overflow-wrap: anywhere; white-space: pre-wrap; }
.step { font-weight: 600; background: #8882; }
.fault, .found { background: #e5484d33; }
.cluster, .untried { opacity: .7; }
"""


def as_json(exploration: Exploration) -> str:
    fields = {
        "scenario": exploration.scenario,
        "findings": [*map(asdict, exploration.findings)],
        "attempts": [*map(asdict, exploration.attempts)],
        "untried": [*map(asdict, exploration.untried)],
        "byChance": exploration.by_chance,
        "seconds": exploration.seconds,
    }
    return json.dumps(fields, indent=2)


def as_junit(exploration: Exploration) -> str:
    """A test case for each disturbance. Those that show another's finding again are skipped, so that it fails once."""
    findings = {finding.id: finding for finding in exploration.findings}
    shown_by = {other.id: finding.id for finding in exploration.findings for other in finding.also}
    scenario = printable(exploration.scenario)
    suite = ElementTree.Element("testsuite", name=scenario, time=str(exploration.seconds), errors="0")
    for attempt in exploration.attempts:
        case = ElementTree.SubElement(suite, "testcase", classname=scenario, name=printable(attempt.id))
        if attempt.id in findings:
            ElementTree.SubElement(case, "failure", message=printable(attempt.detail)).text = str(findings[attempt.id])
        elif attempt.outcome != "passed":
            why = f"it shows the finding {shown_by[attempt.id]}" if attempt.id in shown_by else attempt.detail
            ElementTree.SubElement(case, "skipped", message=printable(why))
    suite.set("tests", str(len(suite)))
    suite.set("failures", str(len(findings)))
    suite.set("skipped", str(len(suite.findall("testcase/skipped"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    return ElementTree.tostring(root, encoding="unicode")


def as_page(exploration: Exploration) -> str:
    """One file, with no script and nothing to fetch."""
    title = _text(f"hushkube explore {exploration.scenario}")
    attempts = ((each.outcome, each.id, each.outcome, each.disturbance, each.detail) for each in exploration.attempts)
    parts = [
        f'<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>',
        f"<h1>{title}</h1><p>{_text(str(exploration).splitlines()[-1])}</p>",
        *map(_finding, exploration.findings),
        "<h2>All disturbances</h2>",
        _table(("ID", "Outcome", "What was done", "Detail"), attempts),
    ]
    if exploration.by_chance:
        parts += ("<h2>Not compared, since they differ by chance</h2>", _list(exploration.by_chance))
    return "\n".join((*parts, "</html>"))


def _finding(finding: Finding) -> str:
    timeline = ((entry.who, f"{entry.seconds:.2f}", entry.who, entry.text) for entry in finding.timeline)
    parts = [
        f"<h2>{_text(finding.id)}</h2><p>{_text(finding.disturbance)}.</p>",
        f"<h3>What is wrong after {_text(finding.when)}</h3>{_list(finding.problems)}",
        f"<h3>Timeline</h3>{_table(('Seconds', 'Who', 'What'), timeline)}",
    ]
    if finding.output:
        parts += ("<h3>The operator's last output</h3><pre>", *map(_text, finding.output), "</pre>")
    if finding.also:
        parts += ("<h3>Also shown by</h3>", _list(f"{each.id}: {each.detail}" for each in finding.also))
    return "\n".join(parts)


def _table(heading: Iterable[str], rows: Iterable[tuple[str, ...]]) -> str:
    """The first cell of each row is its class."""
    lines = ["<table><tr>" + "".join(f"<th>{name}</th>" for name in heading) + "</tr>"]
    for style, *cells in rows:
        lines.append(f'<tr class="{style}">' + "".join(f"<td>{_text(cell)}</td>" for cell in cells) + "</tr>")
    return "\n".join((*lines, "</table>"))


def _list(items: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{_text(item)}</li>" for item in items) + "</ul>"


def _text(text: str) -> str:
    return escape("\n".join(map(printable, text.splitlines())))
