from hypothesis import given
from hypothesis import strategies as st

from hushkube.api.values.selector_index import SelectorIndex
from hushkube.api.values.selectors import parse_labels

TERMS = st.sampled_from(["a=1", "a in (1,2)", "b=2", "b!=1", "a", "!b"])
SELECTORS = st.lists(TERMS, max_size=3).map(",".join).map(parse_labels)
LABELS = st.dictionaries(st.sampled_from("ab"), st.sampled_from("12"))


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from("xy"), st.none() | SELECTORS)), LABELS)
def test_it_finds_what_trying_every_selector_would(changes, labels):
    index = SelectorIndex()
    plain = {}
    for key, namespace, selector in changes:
        if selector is None:
            index.discard(key)
            plain.pop(key, None)
        else:
            index.add(key, namespace, selector)
            plain[key] = namespace, selector
    expected = [key for key, (namespace, selector) in plain.items() if namespace == "x" and selector.matches(labels)]
    assert sorted(index.matching("x", labels)) == sorted(expected)
