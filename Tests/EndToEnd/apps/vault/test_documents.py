"""Documents: changed streams, ranges, memory, and what a viewer is handed."""

import contextlib
import os
import random
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support.devicebind import FAILED, REFUSED, USAGE
from support.programs import DEADLINE, end_process, wait_until
from support.vault import make_stale, set_offline
from support.vault_reader import CHUNK, VaultReader, split_stream

NAME, CONTENT = "scan", random.Random(1).randbytes(3 * CHUNK + 1000)


@pytest.fixture
def stream(copied_vault):
    return copied_vault.add_document(NAME, CONTENT)


def test_any_change_to_the_sequence_of_chunks_fails(copied_vault, stream):
    vault, saved = copied_vault, copied_vault.folder / "saved"
    header, (a, b, c, last) = split_stream(stream.read_bytes())
    twin = vault.add_document("twin", CONTENT).read_bytes()
    changes = {
        "cut inside a chunk": [header, a, b, c, last[:-1]],
        "cut at a chunk's end": [header, a, b, c],
        "cut after the header": [header],
        "emptied": [],
        "reordered": [header, a, c, b, last],
        "dropped": [header, a, c, last],
        "repeated": [header, a, b, b, c, last],
        "repeated in another's place": [header, a, a, c, last],
        "the last repeated": [header, a, b, c, last, last],
        "another document's chunk": [header, a, split_stream(twin)[1][1], c, last],
        "another document's file": [twin],
    }
    for change, parts in changes.items():
        stream.write_bytes(b"".join(parts))
        printed = vault.run("cat", NAME, input=b"", text=False, check=False, **vault.quickly)
        assert (printed.returncode, CONTENT.startswith(printed.stdout)) == (FAILED, True), change
        vault.fails(FAILED, "Damaged", "cat", NAME, "-o", saved, **vault.quickly)
        assert not saved.exists(), change
    stream.unlink()
    vault.fails(FAILED, "Damaged", "cat", NAME, "-o", saved, **vault.quickly)
    stream.write_bytes(b"".join([header, a, b, c, last]))
    assert vault.read("cat", NAME) == CONTENT


def test_any_range_reads_without_the_chunks_outside_it(copied_vault, stream):
    header, chunks = split_stream(stream.read_bytes())
    size, chance = len(CONTENT), random.Random(2)
    ranges = [(0, 0), (0, 1), (CHUNK - 1, CHUNK + 1), (CHUNK, 2 * CHUNK), (size - 1, size), (size, size), (0, size)]
    for start, end in ranges + [sorted(chance.sample(range(size), 2)) for _ in range(5)]:
        # The last chunk vouches for the length.
        needed = {*range(start // CHUNK, (end - 1) // CHUNK + 1), len(chunks) - 1}
        kept = [chunk if index in needed else bytes(len(chunk)) for index, chunk in enumerate(chunks)]
        stream.write_bytes(header + b"".join(kept))
        read = copied_vault.read("cat", NAME, "--offset", str(start), "--length", str(end - start))
        assert read == CONTENT[start:end], (start, end)
    for offset, length in [(size, 1), (size + 1, 0), (2**63 - 1, 2**63 - 1)]:
        failure = copied_vault.attempt("cat", NAME, f"--offset={offset}", f"--length={length}", **copied_vault.quickly)
        assert failure.status == USAGE


def test_a_changed_document_gets_a_new_key_and_a_removed_one_leaves_no_file(copied_vault, stream):
    old_key = VaultReader(copied_vault).objects()[NAME][2]
    new = copied_vault.add_document(NAME, b"second draft")
    assert VaultReader(copied_vault).objects()[NAME][2] != old_key
    assert (list(stream.parent.iterdir()), copied_vault.read("cat", NAME)) == ([new], b"second draft")
    copied_vault.call("rm", NAME, **copied_vault.quickly)
    assert list(stream.parent.iterdir()) == []


@pytest.mark.no_sanitizer
def test_memory_does_not_grow_with_a_document(copied_vault):
    large, size = copied_vault.folder / "large", 48 << 20
    large.touch()
    os.truncate(large, size)
    with copied_vault.shell() as shell:

        def peak():
            return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{shell.process.pid}/status").read_text())[1]) << 10

        shell.assert_reads()
        before = peak()
        shell.ask(f"add-file large {large}")
        assert shell.ask("cat large").count("\0") == size
        assert peak() - before < size / 8


@contextlib.contextmanager
def viewing(vault, *options):
    """Yields `devicevault open` and the path that its viewer got, once the viewer has read it and waits."""
    viewer, seen, given = (vault.folder / name for name in ("viewer", "seen", "given"))
    given.write_text("")
    viewer.write_text(f'#!/bin/sh\ncat "$1" >{seen}\necho "$1" >{given}\nexec sleep {10 * DEADLINE}\n')
    viewer.chmod(0o700)
    with vault.running("open", NAME, "--with", viewer, *options, **vault.quickly) as process:
        wait_until(lambda: given.read_text() or process.poll() is not None, "the viewer has read the document")
        assert process.poll() is None, vault.remarks
        assert seen.read_bytes() == CONTENT
        seen.unlink()
        yield process, Path(given.read_text().strip())


def plaintexts(vault):
    found = []
    for folder, _, names in os.walk(vault.folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                found += [Path(folder, name)] * (CONTENT[:64] in Path(folder, name).read_bytes())
    return found


@pytest.mark.usefixtures("stream")
class TestOpen:
    def test_by_default_the_document_is_in_no_folder(self, copied_vault):
        with viewing(copied_vault) as (process, path):
            assert (path.parent, plaintexts(copied_vault)) == (Path("/proc/self/fd"), [])
            process.kill()
        assert plaintexts(copied_vault) == []

    def test_a_named_file_is_private_and_goes_when_the_command_is_killed(self, copied_vault):
        paths = set()
        for how in [signal.SIGKILL, signal.SIGTERM]:
            with viewing(copied_vault, "--named") as (process, path):
                assert plaintexts(copied_vault) == [path]
                assert path.is_relative_to(copied_vault.runtime)
                assert [each.stat().st_mode & 0o077 for each in (path, path.parent)] == [0, 0]
                copied_vault.assert_opens()
                assert path.exists()
                process.send_signal(how)
                wait_until(lambda: not plaintexts(copied_vault), "the file is removed")
                paths.add(path)
        assert len(paths) == 2

    def test_what_outlasts_all_its_processes_goes_before_the_next_unlock(self, copied_vault):
        with viewing(copied_vault, "--named") as (process, path):
            children = Path(f"/proc/{process.pid}/task").glob("*/children")
            children = [int(child) for listed in children for child in listed.read_text().split()]
            process.send_signal(signal.SIGSTOP)
            for child in children:
                os.kill(child, signal.SIGKILL)
            stats = [Path(f"/proc/{child}/stat") for child in children]
            wait_until(lambda: all(") Z " in stat.read_text() for stat in stats), "its children have ended")
        assert plaintexts(copied_vault) == [path]
        copied_vault.assert_opens()
        assert plaintexts(copied_vault) == []

    def test_a_damaged_document_reaches_no_viewer(self, copied_vault, stream):
        header, (a, b, c, last) = split_stream(stream.read_bytes())
        stream.write_bytes(header + a + c + b + last)
        for options in [], ["--named"]:
            copied_vault.fails(FAILED, "Damaged", "open", NAME, "--with", "echo", *options, **copied_vault.quickly)
            assert plaintexts(copied_vault) == []


@pytest.mark.parametrize("options", [[], ["--named"]], ids=["in memory", "named"])
def test_a_device_lock_empties_the_file_that_a_viewer_has_open(local_vault, options):
    local_vault.add_document(NAME, CONTENT)
    with viewing(local_vault, *options) as (process, path):
        children = "".join(each.read_text() for each in Path(f"/proc/{process.pid}/task").glob("*/children"))
        with open(str(path).replace("self", children.split()[-1]), "rb") as held:
            assert os.fstat(held.fileno()).st_size == len(CONTENT)
            local_vault.daemon.client.lock()
            wait_until(lambda: "emptied" in local_vault.remarks, "the file is emptied")
            assert held.read() == b""
        wait_until(lambda: not plaintexts(local_vault), "the file is removed")


def test_a_viewer_keeps_the_vault_from_going_idle_unless_a_time_is_given(leased_vault, site):
    vault, viewer = leased_vault, leased_vault.folder / "viewer"
    vault.add_document(NAME, CONTENT)
    set_offline(site, idle_timeout="3s")
    vault.run("check-in")
    viewer.write_text('#!/bin/sh\nsleep 4\ntest -s "$1"\n')
    viewer.chmod(0o700)
    with (
        stalled(vault, "open", NAME, "--with", viewer) as reading,
        stalled(vault, "open", NAME, "--with", viewer, "--idle-timeout", "1s") as timed,
    ):
        assert (reading.wait(DEADLINE), timed.wait(DEADLINE)) == (0, REFUSED)


@contextlib.contextmanager
def stalled(vault, *words):
    """A command whose pipes nobody serves."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(vault.command_line(*words, **vault.quickly), env=vault.environment, **pipes) as process:
        try:
            yield process
        finally:
            end_process(process)


@pytest.mark.parametrize("cause", ["has locked", "window has ended"])
def test_a_lock_ends_what_waits_on_a_pipe(leased_vault, site, cause):
    vault = leased_vault
    files = [vault.add_document(NAME, CONTENT)]
    with (
        stalled(vault, "cat", NAME) as whole,
        stalled(vault, "cat", NAME, "--offset", "1") as part,
        stalled(vault, "add-file", NAME, "-") as adding,
    ):
        assert [os.read(each.stdout.fileno(), 1) for each in (whole, part)] == [CONTENT[:1], CONTENT[1:2]]
        adding.stdin.write(CONTENT)
        adding.stdin.flush()
        vault.daemon.client.lock() if cause == "has locked" else make_stale(vault, site)
        for process in whole, part, adding:
            assert (process.wait(DEADLINE), cause in process.stderr.read().decode()) == (REFUSED, True)
            assert len(process.stdout.read()) <= CHUNK
    assert list(vault.path.glob("documents/*")) == files
