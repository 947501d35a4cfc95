"""Reading scenarios."""

import codecs

import pytest

from hushkube.base.errors import FatalError
from hushkube.testing.explorer.scenario import Advance, Delete, Execute, Ignored
from hushkube.testing.explorer.scenario_file import MAX_BYTES, read_scenario

GOOD = """\
operator: [./manager, --port, 0]
setup: site.yaml
ignore: [.status.seen, {kind: secrets}]
steps:
  - run: kubectl scale site/blog --replicas 1
  - check: test -e made
  - advance: 1m30s
  - delete: [site.yaml, site/other]
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "site.yaml").write_text("apiVersion: a.test/v1\nkind: Site\nmetadata: {name: blog, namespace: b}\n")
    (tmp_path / "broken.yaml").write_text("apiVersion: v1\n\tkind: Secret\n")

    def read(content):
        (tmp_path / "s.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_scenario(tmp_path / "s.yaml")

    return read


def test_a_scenario_is_read_with_paths_from_its_own_directory(read, tmp_path):
    scenario = read(GOOD)
    assert (scenario.operator, scenario.setup[0].action.sources) == (
        ["./manager", "--port", "0"],
        (tmp_path / "site.yaml",),
    )
    assert [step.action for step in scenario.steps[1:]] == [
        Advance(90),
        Delete((("Site.a.test/blog", "b"), ("site/other", ""))),
    ]
    assert scenario.steps[0].check == Execute("test -e made")
    assert scenario.ignored == (Ignored("", "", "status.seen"), Ignored("secrets", "", ""))


def test_a_file_as_people_save_it_gives_the_same(read):
    clean = read(GOOD)
    assert read(codecs.BOM_UTF8 + GOOD.replace("\n", "\r\n").encode() + b"---\r\n") == clean
    assert read(GOOD.encode("utf-16")) == clean


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "s.yaml:1: the scenario is empty"),
        ("- a\n", "s.yaml:1: expected a mapping"),
        ("operator: a\n", "s.yaml:1: steps: a scenario needs this"),
        ("operator: a\nstep: []\n", "s.yaml:2: step: there is no field 'step'; did you mean steps"),
        ("operator: a\nsteps:\n  - aply: site.yaml\n", r"s.yaml:3: steps\[0\].aply: .* did you mean apply"),
        ("operator: a\nsteps:\n  - run: a\n  - apply: absent.yaml\n", "s.yaml:4: .* there is no file .*absent.yaml"),
        ("operator: a\nsteps:\n  - run: a\n    delete: a/b\n", "s.yaml:3: .* exactly one of"),
        ("operator: a\nsteps:\n  - run: a\n    run: b\n", "s.yaml:4: `run` is given twice"),
        ("operator: a\nsteps: {run: a}\ncontrollers: jobb\n", "s.yaml:3: controllers: .* did you mean job"),
        ("operator: a\nsteps:\n  - delete: blog\n", "s.yaml:3: .* is not KIND/NAME"),
        ("operator: a\nsteps:\n  - patch: a/b\n", "s.yaml:3: .* they go together"),
        ("operator: a\nsteps:\n  - advance: soon\n", "s.yaml:3: .* is not a duration"),
        ("operator: a\nsteps:\n  - call: f\n", "s.yaml:3: .* in a file, use `run`"),
        ("operator: a\nsteps:\n  - apply: broken.yaml\n", "broken.yaml:2: .*not tabs"),
        ("operator: a\nsteps: {run: a}\nnodes: -1\n", "s.yaml:3: nodes: must be a number"),
        ("operator: a\nsteps: {run: a}\nruntime: holow\n", "s.yaml:3: .* did you mean hollow"),
        ("operator: a\nsteps: {run: a}\nenv:\n  DEBUG: yes\n", "s.yaml:4: env.DEBUG: .* put it in quotes"),
        ("operator: a\nsteps: {run: a}\nenv:\n  A=b: c\n", "s.yaml:4: .* not a variable's name"),
        ("operator: a\nsteps:\n  - apply: []\n", "s.yaml:3: .* the list is empty"),
        ("operator: a\nsteps: {run: a}\nnamespace: a/b\n", "s.yaml:3: namespace: a lowercase"),
        ("operator: a\nsteps: {run: a}\n---\na: b\n", "s.yaml:4: a scenario is one document"),
        ("operator: a\nsteps: [\n", "s.yaml:3: "),
        pytest.param("#" * (MAX_BYTES + 1), "larger than", id="large"),
    ],
)
def test_a_mistake_names_its_line(read, text, words):
    with pytest.raises(FatalError, match=words):
        read(text)
