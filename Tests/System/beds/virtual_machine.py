"""One boot of Debian's kernel in QEMU, with swtpm as its chip. It needs no KVM, and has no network."""

import contextlib
import re
import socket
import subprocess
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path

from beds.host import BedError, require, run

SAVED = "The results are saved"

# Power-off after a suspend can hang or panic the kernel, so the host ends the machine when the console says SAVED.
UNIT = f"""\
[Unit]
After=multi-user.target

[Service]
WorkingDirectory=/root/results
ExecStart=/bin/bash /root/scenario
ExecStopPost=/bin/sh -c 'journalctl --boot --lines=150 >journal; tar -cf /dev/vdb . && sync /dev/vdb; echo {SAVED}'
StandardOutput=journal+console
"""


@contextlib.contextmanager
def chip(folder: Path) -> Iterator[int]:
    """Yields the descriptor of swtpm's control channel, which is connected before either end starts."""
    folder.mkdir()
    ours, theirs = socket.socketpair()
    control = f"type=unixio,clientfd={theirs.fileno()}"
    command = ["swtpm", "socket", "--tpm2", "--tpmstate", f"dir={folder}", "--ctrl", control, "--terminate"]
    command += ["--log", f"file={folder / 'log'},level=2"]
    with ours, subprocess.Popen(command, pass_fds=[theirs.fileno()]) as swtpm:
        theirs.close()
        try:
            yield ours.fileno()
        finally:
            swtpm.kill()


def chip_traffic(root: Path) -> list[tuple[bytes, bytes]]:
    """Each command that reached the chip while the tree was played, with its response."""
    log = (root.with_suffix(".tpm") / "log").read_text()
    dumps = re.findall(r"SWTPM_IO_(?:Read|Write): length \d+\n((?: *(?:[0-9A-F]{2} )+\n)+)", log)
    messages = [bytes.fromhex(dump) for dump in dumps]
    # The machine may be ended in the middle of a command.
    return list(zip(messages[::2], messages[1::2], strict=False))


def wait_for_results(qemu: subprocess.Popen[str], console: Path, seconds: int) -> str:
    """Ends QEMU as soon as the results are saved, and returns what else there is to say about its end."""
    deadline = time.monotonic() + seconds
    try:
        while qemu.poll() is None and SAVED.encode() not in console.read_bytes():
            if time.monotonic() > deadline:
                return f"QEMU still ran after {seconds} s."
            time.sleep(0.2)
    finally:
        qemu.kill()
    return qemu.communicate()[1]


def play(scenario: Path, root: Path, gigabytes: int = 1, seconds: int = 600) -> dict[str, str]:
    """Boots the tree, runs the script in it as root, and returns the files that it left in its working folder."""
    require("qemu-system-x86_64", "swtpm", "mkfs.ext4")
    image, results, console = (root.with_suffix(suffix) for suffix in (".ext4", ".tar", ".console"))
    (root / "root/results").mkdir()
    (root / "root/scenario").write_text(scenario.read_text())
    (root / "etc/systemd/system/scenario.service").write_text(UNIT)
    run("mkfs.ext4", "-q", "-d", root, image, "4G")
    run("truncate", "--size=16M", results)
    console.touch()

    with chip(root.with_suffix(".tpm")) as control:
        options = {
            "-accel": "tcg",
            "-machine": "q35",
            "-m": f"{gigabytes}G",
            "-nic": "none",
            "-display": "none",
            "-vga": "none",
            "-serial": f"file:{console}",
            "-kernel": root / "vmlinuz",
            "-initrd": root / "initrd.img",
            "-append": "root=/dev/vda rw console=ttyS0 quiet panic=-1 systemd.wants=scenario.service",
            "-chardev": f"socket,id=control,fd={control}",
            "-tpmdev": "emulator,id=chip,chardev=control",
            "-device": "tpm-crb,tpmdev=chip",
        }
        command = ["setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64", "-no-reboot"]
        command += [word for option in options.items() for word in option]
        for disk in (image, results):
            command += ["-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"]
        with subprocess.Popen(command, pass_fds=[control], stderr=subprocess.PIPE, text=True) as qemu:
            ending = wait_for_results(qemu, console, seconds)

    with tarfile.open(results) as archive:
        files = {Path(file.name).name: archive.extractfile(file).read().decode() for file in archive if file.isfile()}
    if "finished" not in files:
        shown = console.read_text(errors="replace")[-4000:]
        raise BedError(
            f"The virtual machine did not finish its scenario. {ending}\n{shown}\n{files.get('journal', '')}"
        )
    return files
