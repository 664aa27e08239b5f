"""A command's `-o FILE`, with each fault at each write and sync."""

import itertools
import json
import os
import signal

import pytest

from support.faulty_disk import Fault, FaultyDisk

PLAINTEXT = b"the new content"


@pytest.mark.parametrize("old", [{}, {"out": b"the old content"}], ids=["made", "replaced"])
def test_a_file_is_left_old_or_new_and_its_next_writer_clears_up(file_daemon, workspace, old):
    (folder := workspace / "folder").mkdir()
    for name, content in old.items():
        (folder / name).write_bytes(content)
    disk, new = FaultyDisk(folder), {"out": PLAINTEXT}
    start = disk.image()
    file_daemon.client.create("key", "aes256")
    sealed = file_daemon.ctl("seal", "key", input=PLAINTEXT).stdout

    def unseal():
        environment = file_daemon.environment | disk.variables
        return file_daemon.ctl(
            "--json", "unseal", "key", "-o", folder / "out", input=sealed, env=environment, check=False
        )

    def contents():
        return {name: (folder / name).read_bytes() for name in os.listdir(folder)}

    for number, fault in ((number, fault) for number in itertools.count(1) for fault in Fault):
        disk.restore(start)
        disk.spoil(number, fault)
        result = unseal()
        if not disk.mend():
            break
        if result.returncode == 0:
            disk.cut_power()
        elif result.returncode == -signal.SIGKILL:
            disk.after_death()
        else:
            assert json.loads(result.stderr)["parameters"]["nextStep"]
        left = contents()
        if left.pop(".partial-out", None):
            assert old and unseal().returncode == 0 and contents() == new
        assert left in ([new] if result.returncode == 0 else [old, new]), (number, fault)
    assert number > 5 and contents() == new
