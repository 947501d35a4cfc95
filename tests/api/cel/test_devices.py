import pytest

from hushkube.api.cel.budget import MAX_CALL_COST, Budget
from hushkube.api.cel.devices import compile_selector, variables_of
from hushkube.api.cel.errors import CompileError
from hushkube.api.cel.program import compile_expression
from tests.rigs.devices import device

DEVICE = device("a", "80Gi", model="a100", firmware={"version": "1.2.3"}, **{"pci.test/root": 7})


def run(source):
    return compile_selector(source).run(variables_of("gpu.test", DEVICE), Budget(MAX_CALL_COST, 60))


@pytest.mark.parametrize(
    "source",
    [
        "device.attributes['gpu.test'].model == 'a100' && device.attributes['pci.test'].root == 7",
        "device.attributes['gpu.test'].firmware.minor() == 2",
        "device.capacity['gpu.test'].memory == quantity('81920Mi')",
        "device.capacity['other.test'].size() == 0 && !('other.test' in device.capacity)",
        "cel.bind(own, device.attributes['gpu.test'], cel.bind(model, own.model, model.startsWith('a')))",
        "cel.bind(unread, device.attributes['gpu.test'].absent, true)",
    ],
)
def test_what_a_selector_sees(source):
    assert run(source) is True


def test_a_missing_attribute_is_an_error_where_it_is_read():
    with pytest.raises(ValueError, match="no such key: absent"):
        run("cel.bind(read, device.attributes['gpu.test'].absent, read == 1)")


def test_other_expressions_cannot_bind():
    with pytest.raises(CompileError, match="undeclared reference"):
        compile_expression("cel.bind(a, true, a)", {})
