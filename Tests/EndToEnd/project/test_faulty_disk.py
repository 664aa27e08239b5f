"""The faulty disk itself, so that the tests which stand on it can fail."""

import errno
import signal
import sys

import pytest

from support.faulty_disk import Fault, FaultyDisk
from support.programs import run

PRELUDE = """
import os, sys
def at(name): return os.path.join(sys.argv[1], name)
def sync(name): os.fsync(os.open(at(name), os.O_RDONLY))
def write(name, text): os.write(os.open(at(name), os.O_WRONLY | os.O_CREAT), text.encode())
"""


@pytest.fixture
def disk(workspace):
    (workspace / "root").mkdir()
    (workspace / "root/old").write_text("old")
    return FaultyDisk(workspace / "root")


def perform(disk, script):
    return run(sys.executable, "-IS", "-c", PRELUDE + script, disk.root, env=disk.variables, check=False, text=True)


def contents(disk):
    return {str(path.relative_to(disk.root)): path.read_text() for path in disk.root.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("script", "left", "left_with_names"),
    [
        ("write('old', 'new')", {"old": "old"}, {"old": "old"}),
        ("write('old', 'new'); sync('old')", {"old": "new"}, {"old": "new"}),
        ("write('a', 'a'); sync('a')", {"old": "old"}, {"old": "old", "a": "a"}),
        ("write('a', 'a'); os.rename(at('a'), at('old')); sync('')", {"old": ""}, {"old": ""}),
        ("write('a', 'a'); sync('a'); os.rename(at('a'), at('old')); sync('')", {"old": "a"}, {"old": "a"}),
        ("os.unlink(at('old')); write('a', 'a'); sync('a')", {"old": "old"}, {"a": "a"}),
        ("os.mkdir(at('f')); write('f/a', 'a'); sync('f/a'); sync('f')", {"old": "old"}, {"old": "old", "f/a": "a"}),
    ],
)
def test_a_power_cut_leaves_what_was_synced(disk, script, left, left_with_names):
    start = disk.image()
    for keeping_names, expected in [(False, left), (True, left_with_names)]:
        disk.restore(start)
        assert perform(disk, script).stderr == ""
        disk.cut_power(keeping_names)
        assert contents(disk) == expected


@pytest.mark.parametrize(
    ("fault", "errors", "status", "left"),
    [
        (Fault.ERROR, [0, errno.EIO, 0, 0], 0, "333"),
        (Fault.FULL, [0, errno.ENOSPC, 0, errno.ENOSPC], 0, "111"),
        (Fault.READ_ONLY, [0, errno.EROFS, errno.EROFS, errno.EROFS], 0, "111"),
        (Fault.KILL, [0], -signal.SIGKILL, "111"),
        (Fault.POWER_CUT, [0], -signal.SIGKILL, "old"),
    ],
)
def test_each_fault_strikes_at_its_step(disk, fault, errors, status, left):
    script = """
for step, *arguments in [(write, 'old', '111'), (write, 'old', '222'), (sync, 'old'), (write, 'old', '333')]:
    try: print(step(*arguments) or 0, flush=True)
    except OSError as error: print(error.errno, flush=True)
"""
    disk.spoil(2, fault)
    result = perform(disk, script)
    assert disk.mend()
    disk.after_death()
    assert ([*map(int, result.stdout.split())], result.returncode, contents(disk)) == (errors, status, {"old": left})
    disk.spoil(5, fault)
    assert perform(disk, script).stdout.split() == ["0"] * 4
    assert not disk.mend()
