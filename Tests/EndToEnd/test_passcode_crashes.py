"""A crash at any step of setting or changing a passcode leaves the old state or the new, and no NV index besides."""

import functools
import itertools

import pytest

from support import crashes
from support.gates import AFTER_FIRST_UNLOCK, NEW_PASSCODE, PASSCODE, WHEN_UNLOCKED, outcome
from support.judges import assert_signs
from support.store import StolenStore
from support.users import needs_root

pytestmark = needs_root

CRASHES = {
    "command": crashes.after_tpm_command,
    "write": functools.partial(crashes.before_system_call, names="pwrite64"),
    "sync": functools.partial(crashes.before_system_call, names="fsync,fdatasync"),
    "truncate": functools.partial(crashes.before_system_call, names="ftruncate"),
}

at_every_step = pytest.mark.parametrize(
    ("backend", "step"),
    [(backend, step) for backend in ["file", "tpm"] for step in CRASHES if (backend, step) != ("file", "command")],
)


def create_keys(daemon):
    policies = [WHEN_UNLOCKED, AFTER_FIRST_UNLOCK]
    return [daemon.client.create(str(n), policy=policy) for n, policy in enumerate(policies)]


def crashed_in(daemon, crash, call):
    """Makes the call, and starts the daemon again if the crash came first."""
    with crash:
        try:
            call()
        except ConnectionError:
            daemon.kill()
        else:
            return False
    daemon.start()
    return True


def assert_whole(daemon, keys):
    for key in keys:
        assert_signs(daemon.client, key)
    assert not daemon.tpm or len(daemon.tpm.indices()) == daemon.client.state()["hasPasscode"]


@at_every_step
def test_setting_a_first_passcode(daemon, step):
    keys = create_keys(daemon)
    for number in itertools.count(1):
        old = StolenStore(daemon)
        crashed = crashed_in(daemon, CRASHES[step](daemon, number), lambda: daemon.client.set_passcode(PASSCODE))
        if is_set := daemon.client.state()["hasPasscode"]:
            assert old.wrappings_left_in(daemon.stored_files()) == [], number
            daemon.client.unlock(PASSCODE)
        assert_whole(daemon, keys)
        if not crashed:
            break
        if is_set:
            daemon.client.call("Purge", owner="uid:0")
            keys = create_keys(daemon)
    assert is_set
    assert number > 1, "nothing crashed"


@at_every_step
def test_changing_a_passcode(daemon, step):
    keys, old, new = create_keys(daemon), PASSCODE, NEW_PASSCODE
    code = daemon.client.set_passcode(old)
    for number in itertools.count(1):
        change = functools.partial(daemon.client.set_passcode, new, current=old)
        crashed = crashed_in(daemon, CRASHES[step](daemon, number), change)
        if outcome(daemon.client.unlock, old) != "ok":
            daemon.client.unlock(new)
            old, new = new, old
        else:
            assert crashed, "the old passcode outlives a change"
        assert_whole(daemon, keys)
        if not crashed:
            break
    assert number > 1, "nothing crashed"
    daemon.restart().client.set_passcode(new, recoveryCode=code)
    assert_whole(daemon, keys)
