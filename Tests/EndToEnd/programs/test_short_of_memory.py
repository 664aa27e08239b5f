"""Under a limit on its memory a service refuses what it has no room for, and a command says so."""

import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.caps import MIB
from support.client import VarlinkError, refused
from support.flows import by_password, log_in
from support.gates import PASSCODE
from support.judges import assert_signs
from support.programs import program, run
from support.users import ALICE, needs_root


@pytest.fixture
def daemon(file_daemon):
    if "has a sanitizer" in file_daemon.log:
        pytest.skip("a sanitizer maps terabytes")
    return file_daemon


def leave(service, mebibytes, kind=resource.RLIMIT_AS):
    """Lets it have this much more than it has now."""
    field = "VmSize:" if kind == resource.RLIMIT_AS else "VmData:"
    with open(f"/proc/{service.process.pid}/status") as status:
        [used] = [int(line.split()[1]) << 10 for line in status if line.startswith(field)]
    resource.prlimit(service.process.pid, kind, (used + mebibytes * MIB, resource.RLIM_INFINITY))


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA], ids=["addresses", "data"])
def test_the_daemon_serves_or_refuses_large_calls_and_large_replies(daemon, kind):
    daemon.stop()
    daemon.start(preexec_fn=lambda: resource.setrlimit(kind, (1 << 40, resource.RLIM_INFINITY)))
    for number in range(300):
        key = daemon.client.create(f"{number:0100}")
    daemon.client.create("box", "aes256")
    clients = [daemon.connect() for _ in range(32)]
    assert all(client.status() for client in clients)
    leave(daemon, 48, kind)

    def outcomes(client):
        for call in [lambda: client.seal("box", bytes(MIB)), client.keys, client.events]:
            try:
                yield "ok" if call() else "empty"
            except VarlinkError as error:
                yield "short" if "memory" in error.parameters.get("reason", "") else str(error)

    with ThreadPoolExecutor(len(clients)) as pool:
        assert set().union(*pool.map(lambda client: set(outcomes(client)), clients)) == {"ok", "short"}
    assert_signs(daemon.client, key)
    assert set(outcomes(daemon.client)) == {"ok"}


def test_a_guess_or_a_connection_without_room_is_refused_at_no_cost(daemon):
    daemon.client.set_passcode(PASSCODE)
    daemon.client.lock()
    leave(daemon, 6)
    for call in [lambda: daemon.client.unlock(b"a wrong one"), daemon.connect().status]:
        with refused("BackendUnavailable") as caught:
            call()
        assert "raise its limit on memory" in caught.value.parameters["reason"]
    assert daemon.client.state()["attemptsLeft"] == 10
    leave(daemon, 256)
    daemon.connect().unlock(PASSCODE)


@needs_root
def test_root_gets_in_when_a_user_holds_all_the_connections_that_fit(daemon):
    leave(daemon, 32, resource.RLIMIT_DATA)
    with refused("BackendUnavailable"):
        for _ in range(256):
            daemon.connect(ALICE).status()
    daemon.connect().lock(uid=ALICE)
    assert daemon.client.state(uid=ALICE)["locked"]


@pytest.mark.usefixtures("daemon")
def test_the_server_refuses_a_password_that_it_has_no_room_to_hash(sqlite_server):
    sqlite_server.add_identity()
    leave(sqlite_server, 48)
    assert [log_in(sqlite_server, by_password(password="wrong")).status for _ in range(6)] == [503] * 6
    leave(sqlite_server, 512)
    assert log_in(sqlite_server, by_password()).status == 200


def test_a_command_says_that_memory_ran_out(daemon):
    for number in range(500):
        daemon.client.create(f"{number:0100}", "aes256")
    said = []
    for mebibytes in range(8, 512):
        limit = ["prlimit", "--core=0", f"--as={mebibytes * MIB}"]
        done = run(*limit, program("keystorectl"), "list", env=daemon.environment, check=False)
        if done.returncode == 0:
            break
        # Below that the loader gives up, with 127.
        if done.returncode == 1 or said:
            said.append((done.returncode, b"keystorectl: out of memory\n" in done.stderr))
    assert (done.returncode, set(said)) == (0, {(1, True)})


def test_any_other_crash_keeps_its_signal(daemon):
    daemon.client.create("box", "aes256")
    command = ["prlimit", "--core=0", program("keystorectl"), "seal", "box"]
    with subprocess.Popen(command, env=daemon.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sealing:
        assert sealing.stdout.read(1)
        sealing.send_signal(signal.SIGABRT)
        assert sealing.wait() == -signal.SIGABRT
