"""No output destroys one of its command's inputs, or a program's state."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.devicebind import USAGE
from support.programs import DEADLINE, program, run, wait_until

TEXT = b"the only copy"


@pytest.fixture
def shell(file_daemon, tmp_path):
    """Runs a line in a folder that holds `file`, with `link` and `twin` as its other names."""
    file_daemon.client.create("key")
    file_daemon.client.create("box", "aes256")
    (tmp_path / "file").write_bytes(TEXT)
    (tmp_path / "link").symlink_to("file")
    (tmp_path / "twin").hardlink_to(tmp_path / "file")
    environment = file_daemon.environment | {"PATH": f"{program('keystorectl').parent}:{os.environ['PATH']}"}
    return lambda line: run("sh", "-c", line, cwd=tmp_path, env=environment, check=False)


def test_an_input_is_never_written_over(shell, tmp_path):
    for line in [
        *(f"keystorectl sign key file -o {name}" for name in ["./file", "link", "twin", "/dev/fd/3 3<>file"]),
        "keystorectl sign key link -o file",
        "keystorectl sign key -o file <file",
        "keystorectl sign key file >>twin",
        "keystorectl seal box file -o /dev/stdout 1<>file",
        "keystorectl seal box file --pin-file file -o file",
        "keystorectl seal box /dev/null --passcode-file - -o file <file",
        "keystorectl csr key --subject CN=a --pin-file file -o file",
        "keystorectl endorsement --scope https://example.org --certificate file -o file",
        "keystorectl passcode set --new-passcode-file file -o file",
        "ln file .partial-out && keystorectl sign key .partial-out -o out",
        "devicevault --dir vault get name field --password-file file -o file",
        "devicebind signin ada --password-file file >>file",
        "devicebind-server certify --identity 1 --secrets-file file >>file",
    ]:
        result = shell(line)
        assert result.returncode == USAGE and b"would destroy" in result.stderr, line
        assert (tmp_path / "file").read_bytes() == (tmp_path / "twin").read_bytes() == TEXT


def test_what_loses_nothing_still_works(shell, tmp_path):
    for line in [
        "keystorectl seal box file -o file && ! cmp file twin && keystorectl unseal box -o link <file",
        "keystorectl sign key /dev/null -o /dev/null",
        "keystorectl sign key file -o /dev/stdout >signature && keystorectl sign key file -o signature",
        "keystorectl backup keystore.db && keystorectl backup keystore.db",
        "tar xf keystore.db && mkdir below && keystorectl public key -o below/key.pem",
    ]:
        assert shell(line).returncode == 0, line
    assert (tmp_path / "file").read_bytes() == TEXT


def test_nothing_is_written_into_the_state_folder(shell, file_daemon, tmp_path):
    state = file_daemon.state
    (state / "below").mkdir()
    (tmp_path / "folder").symlink_to(state)
    (tmp_path / "soft").symlink_to(state / "device.key")
    (tmp_path / "hard").hardlink_to(state / "device.key")
    before = {path.name: path.stat().st_ino for path in state.iterdir()}, (state / "device.key").read_bytes()
    places = [state / name for name in ["keystore.db", "keystore.db-wal", "device.key", "new", "below/new"]]
    places += ["soft", "folder/below/../keystore.db", "- >>soft"]
    lines = [f"{command} {place}" for command in ["backup", "public key -o"] for place in places]
    for line in [*lines, "backup hard", "backup - >>hard", "passcode set -o soft", "seal box soft -o soft"]:
        result = shell(f"keystorectl {line}")
        assert result.returncode == USAGE and b"keystore, " in result.stderr, line
    assert ({path.name: path.stat().st_ino for path in state.iterdir()}, (state / "device.key").read_bytes()) == before


def test_nothing_is_written_into_the_vault(copied_vault):
    vault = copied_vault
    stream = vault.add_document("scan", TEXT)
    folder, twin = vault.path, vault.folder / "twin"
    twin.hardlink_to(stream)
    sealed = stream.read_bytes()
    for place in [folder / "vault.db", folder / "new", stream, twin]:
        result = run(*vault.command_line("cat", "scan", "-o", place), env=vault.environment, check=False)
        assert result.returncode == USAGE and b"folder of the vault" in result.stderr
    assert stream.read_bytes() == sealed and not (folder / "new").exists()


def is_catching(pid, number):
    return int(Path(f"/proc/{pid}/status").read_text().split("SigCgt:")[1].split()[0], 16) >> (number - 1) & 1


@pytest.mark.no_sanitizer
def test_an_interrupt_removes_an_unfinished_file_that_has_a_name(file_daemon, tmp_path):
    file_daemon.client.create("box", "aes256")
    (folder := tmp_path / "results").mkdir()
    without_unnamed_files = ["strace", "-D", "-o", os.devnull, "-P", folder, "-e", "inject=openat:error=EOPNOTSUPP"]
    command = [*without_unnamed_files, program("keystorectl"), "unseal", "box", "-o", folder / "plain"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=file_daemon.environment) as process:
        wait_until(lambda: os.listdir(folder), "the file is begun")
        wait_until(lambda: is_catching(process.pid, signal.SIGTERM), "it is ready for the signal")
        process.terminate()
        assert process.wait(DEADLINE) == -signal.SIGTERM
    assert os.listdir(folder) == []
