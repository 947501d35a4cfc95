"""What an agent and a keeper of another release make of each other's commands."""

import marshal
import os

from hushkube.node.keeper.requests import Command, Confinement, as_file, memory_file

FIRST_RELEASE = [["true"], {"A": "b"}, "/", False, False, True, [[["/a", "/b", True]], ["/c"], "host", 1, 2]]
COMMAND = Command(*FIRST_RELEASE[:-1], Confinement(*FIRST_RELEASE[-1]))


def test_the_keeper_of_the_first_release_sees_no_later_field():
    later = COMMAND._replace(no_new_privileges=True)
    with as_file(later) as descriptor:
        assert marshal.loads(os.pread(descriptor, 4096, 0)) == FIRST_RELEASE
        assert Command.from_file(descriptor) == later


def test_a_keeper_reads_the_commands_of_earlier_and_of_later_agents():
    for more in (b"", marshal.dumps({"yet_to_come": True})):
        with open(memory_file(marshal.dumps(FIRST_RELEASE) + more), "rb") as file:
            assert Command.from_file(file.fileno()) == COMMAND
