from pathlib import Path

from tests.rigs.limits import STATED


def test_every_stated_limit_is_named_by_a_test():
    tests = "".join(path.read_text() for path in Path(__file__).parents[1].rglob("test_*.py"))
    assert [what for what in STATED if f'"{what}"' not in tests] == []
