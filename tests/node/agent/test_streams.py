"""Logs, exec, attach and port-forward, as the server asks a process node for them."""

import asyncio
import re
import time

import pytest

from hushkube.api.objects import is_finished
from hushkube.api.status import BadRequest, Unavailable
from hushkube.link.messages import Channel, Connect, Exec, Logs
from hushkube.node.keeper.logfile import FILE_BYTES
from tests.rigs.network import serve
from tests.rigs.nodes import container, logs, processes, read_to_end, running_node, shell, started, waiting_reason
from tests.rigs.waiting import eventually

END_OF_INPUT = bytes([Channel.CLOSE, Channel.STDIN])


def typed(text):
    return bytes([Channel.STDIN]) + text.encode()


async def test_logs_have_every_option(tmp_path):
    script = "echo one; printf t; sleep 0.1; echo wo; sleep 0.1; echo err >/dev/stderr; sleep 0.1; printf 'three\\nend'"
    async with running_node(tmp_path, "process") as pods:
        await pods.finish("a", container(script))
        assert await logs(pods, "a") == "one\ntwo\nerr\nthree\nend"
        tails = [await logs(pods, "a", tail_lines=count) for count in (0, 1, 4, 99)]
        assert tails == ["", "end", "two\nerr\nthree\nend", "one\ntwo\nerr\nthree\nend"]
        assert await logs(pods, "a", limit_bytes=5) == "one\nt"
        assert await logs(pods, "a", stream="Stderr") == "err\n"
        assert await logs(pods, "a", since=time.time()) == ""
        assert await logs(pods, "a", since=0, follow=True) == await logs(pods, "a")
        stamped = re.sub(r"(?m)^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z ", "@", await logs(pods, "a", timestamps=True))
        assert stamped == "@one\n@two\n@err\n@three\n@end"


async def test_logs_say_why_there_are_none(tmp_path):
    async with running_node(tmp_path, "process") as pods:
        await pods.run("a", initContainers=[container(name="init")])
        await pods.until("a", lambda pod: waiting_reason(pod) == "PodInitializing")
        with pytest.raises(BadRequest, match='"main" in pod "a" is waiting to start: PodInitializing'):
            await logs(pods, "a")
        with pytest.raises(BadRequest, match='previous terminated container "init"'):
            await logs(pods, "a", "init", previous=True)


async def test_a_log_is_followed_through_rotation_and_old_files_go(tmp_path):
    line = "x" * 999
    rounds = 6
    lines = FILE_BYTES // 2000
    script = f"echo started; for round in $(seq {rounds}); do read go; yes {line} | head -n {lines}; done"
    async with running_node(tmp_path, "process") as pods:
        await pods.run("a", container(script, stdin=True), restartPolicy="Never")
        await started(pods, "a")
        async with (
            pods.stream("a", Logs("main", follow=True)) as log,
            pods.stream("a", Exec("main", [], stdin=True, stdout=False, stderr=False)) as keyboard,
        ):
            size = -len("started\n")
            for done in range(1, rounds + 1):
                await keyboard.send(typed("\n"))
                while size < done * lines * 1000:
                    size += len(await log.receive()) - 1
            assert (await read_to_end(log))[0] == "" and size == rounds * lines * 1000
        assert sorted(path.name for path in tmp_path.rglob("log.*")) in (["log.1", "log.2"], ["log.2", "log.3"])
        assert await logs(pods, "a", tail_lines=lines) == f"{line}\n" * lines


async def test_exec_keeps_the_streams_apart_and_gives_the_exit_code(tmp_path):
    async with running_node(tmp_path, "process") as pods:
        await pods.run("a", container(env=[{"name": "WHO", "value": "inside"}]))
        await pods.until("a")
        request = Exec("main", ["sh", "-c", "cat; echo $WHO >&2; exit 5"], stdin=True)
        out, errors, status = await pods.read("a", request, typed("x" * 300_000), END_OF_INPUT)
        assert (out, errors) == ("x" * 300_000, "inside\n")
        assert (status["reason"], status["details"]["causes"]) == (
            "NonZeroExitCode",
            [{"reason": "ExitCode", "message": "5"}],
        )
        assert await shell(pods, "a", "sleep 100 & echo left") == "left\n"
        with pytest.raises(BadRequest, match="executable file not found"):
            await pods.read("a", Exec("main", ["absent"]))


async def test_exec_with_a_terminal_is_resized_and_interrupted(tmp_path):
    async with running_node(tmp_path, "process") as pods:
        await pods.run("a")
        await pods.until("a")
        request = Exec("main", ["sh", "-c", "read go; stty size <$(tty); exec sleep 100"], stdin=True, tty=True)
        async with pods.stream("a", request) as stream:
            await stream.send(bytes([Channel.RESIZE]) + b'{"Width": 120, "Height": 40}')
            await stream.send(typed("\r"))
            seen = b""
            while b"40 120\r\n" not in seen:
                seen += (await stream.receive())[1:]
            await stream.send(typed("\x03"))
            assert (await read_to_end(stream))[2]["details"]["causes"][0]["message"] == "130"


async def test_a_slow_reader_holds_a_command_up_and_one_that_leaves_ends_it(tmp_path):
    async with running_node(tmp_path, "process") as pods:
        await pods.run("a")
        await pods.until("a")
        async with pods.stream("a", Exec("main", ["yes", str(tmp_path)])):
            await asyncio.sleep(0.5)
            [pid] = processes(f"yes\0{tmp_path}")
            with open(f"/proc/{pid}/io") as counters:
                assert int(re.search(r"wchar: (\d+)", counters.read())[1]) < 4 << 20
        await eventually(lambda: not processes(f"yes\0{tmp_path}"))


@pytest.mark.parametrize("tty", [False, True])
async def test_attach_reaches_the_containers_own_input_and_output(tmp_path, tty):
    async with running_node(tmp_path, "process") as pods:
        talker = container("tty; echo started; tr a-z A-Z", stdin=True, stdinOnce=True, tty=tty)
        await pods.run("a", talker, restartPolicy="Never")
        await started(pods, "a")
        assert (await logs(pods, "a")).startswith("/dev/console" if tty else "not a tty")
        ending = typed("\x04") if tty else END_OF_INPUT
        out, _, _ = await pods.read("a", Exec("main", [], stdin=True, tty=tty), typed("hello\n"), ending)
        assert out == ("hello\r\nHELLO\r\n" if tty else "HELLO\n")
        assert (await pods.until("a", is_finished))["status"]["phase"] == "Succeeded"


async def test_connect_carries_bytes_both_ways_with_a_half_close(tmp_path):
    async with running_node(tmp_path, "process") as pods:
        await serve(pods, "a")
        assert (await pods.read("a", Connect(80), typed("hello"), END_OF_INPUT))[0] == "a\nhello"
        with pytest.raises(Unavailable, match="port 81 of the pod: Connection refused"):
            await pods.read("a", Connect(81))
