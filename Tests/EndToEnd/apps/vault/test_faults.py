"""Every change to a vault, with a fault at each write, each sync and each call to the daemon."""

import contextlib
import json
import re

import pytest

from support.command_sweep import Command, Stage, keep_sign_ins_recent, read_only
from support.devicebind import FAILED, NOT_FOUND, REFUSED
from support.faulty_disk import Fault, FaultyDisk
from support.sweep import sampled
from support.users import needs_root
from support.vault import (
    FIELD,
    NEW_PASSWORD,
    PASSWORD,
    PIN,
    RECORD,
    ROOT_KEY,
    VALUE,
    WRONG_PIN,
    cheap_record,
    revoke,
    set_offline,
)
from support.vault_reader import VaultReader

DOCUMENT = b"minutes of the meeting" * 5000
BY_PASSWORD, BY_NEW_PASSWORD, BY_PIN = {"password": PASSWORD}, {"password": NEW_PASSWORD}, {"pin": PIN}
CONTENTS = {RECORD: {FIELD: VALUE}, "minutes": DOCUMENT}
NO_VAULT = {"state": "unenrolled", "factors": {}, "policy": None, "opens": None, "files": [], "keys": []}
NO_VAULT |= {"recovery": None, "contents": None}
NO_PIN = {"factors": {"password": 10, "recovery": None}, "keys": ["password"]}
EMPTY = {"state": "locked", "opens": (BY_PASSWORD, []), "files": ["vault.db"], "keys": ["password"]}


def local(vault):
    vault.init_local().add_document("minutes", DOCUMENT)


def local_with_pin(vault):
    local(vault)
    vault.add_pin()


def with_one_attempt(vault):
    local_with_pin(vault)
    assert [vault.refuses("WrongSecret", pin=WRONG_PIN) for _ in range(2)] == [2, 1]


def with_pin_record(vault):
    local(vault)
    (vault.folder / "record.json").write_text(json.dumps(cheap_record()))


def signed_in(_, device):
    device.call("enroll", "--verification", "none")
    device.call("step-up")


def leased(vault, device):
    vault.init_leased(device)


def signed_in_again(vault, device):
    leased(vault, device)
    device.sign_in().call("step-up")


def forbidding_pins(vault, device):
    leased(vault, device)
    set_offline(device.site, version=2, factors=["password"])


def revoked(vault, device):
    leased(vault, device)
    revoke(device.site)


# In words and secrets, {key} is the recovery key, {home} the home folder and {accounts} devicebind's folder.
QUICKLY = {"recovery_code": "{key}"}
LOCAL = {
    "init": Command(
        ["init", "--local"], EMPTY | NO_PIN | {"recovery": "printed", "contents": {}}, BY_PASSWORD, tries=[BY_PASSWORD]
    ),
    "put": Command(["put", RECORD, FIELD], {"contents": CONTENTS | {RECORD: {FIELD: "new"}}}, QUICKLY, local),
    "rm record": Command(["rm", RECORD], {"contents": {"minutes": DOCUMENT}}, QUICKLY, local),
    "rm document": Command(
        ["rm", "minutes"], {"contents": {RECORD: {FIELD: VALUE}}, "files": ["vault.db"]}, QUICKLY, local
    ),
    "add-file": Command(["add-file", "minutes", "-"], {"contents": CONTENTS | {"minutes": b"new"}}, QUICKLY, local),
    "import": Command(
        ["import-pin-record", "{home}/record.json"],
        {"contents": CONTENTS | {"imported/root-key": {"key": ROOT_KEY.decode()}}},
        QUICKLY | {"record_pin": PIN},
        with_pin_record,
    ),
    "change-password": Command(
        ["change-password"],
        {"opens": (BY_NEW_PASSWORD, [*CONTENTS])},
        BY_PASSWORD | {"new_password": NEW_PASSWORD},
        local,
        tries=[BY_NEW_PASSWORD, BY_PASSWORD],
    ),
    "recover": Command(
        ["recover"],
        {"opens": (BY_NEW_PASSWORD, [*CONTENTS])},
        QUICKLY | {"new_password": NEW_PASSWORD},
        local,
        tries=[BY_NEW_PASSWORD, BY_PASSWORD],
    ),
    "rekey": Command(["rekey"], NO_PIN | {"recovery": "printed"}, BY_PASSWORD, local_with_pin, tries=[BY_PASSWORD]),
    "factor add": Command(
        ["factor", "add", "pin"],
        {
            "factors": {"password": 10, "pin": 3, "recovery": None},
            "keys": ["password", "pin"],
            "opens": (BY_PIN, [*CONTENTS]),
        },
        BY_PASSWORD | {"new_pin": PIN},
        local,
        tries=[BY_PIN],
    ),
    "factor remove": Command(["factor", "remove", "pin"], NO_PIN | {"opens": None}, {}, local_with_pin, tries=[BY_PIN]),
    "last wrong PIN": Command(
        ["list"], NO_PIN | {"opens": None}, {"pin": WRONG_PIN}, with_one_attempt, [BY_PIN], "FactorLost"
    ),
    # A disk that takes nothing must not save the keys, so they may go while the files stay.
    "logout": Command(["logout", "--yes"], NO_VAULT, {}, local_with_pin, [BY_PIN], unfinished={"keys": []}),
}
LEASED = {
    "init": Command(
        ["init", "--account", "default", "--state-dir", "{accounts}"],
        EMPTY | {"factors": {"password": 10}, "policy": 1},
        BY_PASSWORD,
        signed_in,
        tries=[BY_PASSWORD],
    ),
    "recover": Command(
        ["recover"],
        {"opens": (BY_NEW_PASSWORD, [RECORD])},
        BY_PIN | {"new_password": NEW_PASSWORD},
        signed_in_again,
        tries=[BY_NEW_PASSWORD, BY_PASSWORD],
    ),
    "start again": Command(
        ["recover", "--start-again", "--yes"],
        EMPTY | {"factors": {"password": 10}},
        BY_PASSWORD,
        signed_in_again,
        tries=[BY_PASSWORD],
    ),
    # The policy holds at once. The key that it forbids goes before the lease is renewed.
    "check-in": Command(
        ["check-in"],
        {"policy": 2, "factors": {"password": 10}, "keys": ["password"], "opens": None},
        prepare=forbidding_pins,
        tries=[BY_PIN],
        unfinished={"policy": 2, "opens": None},
    ),
    "revocation": Command(["check-in"], NO_VAULT, prepare=revoked, refusal="Revoked", unfinished={"keys": []}),
}


class VaultStage(Stage):
    def __init__(self, vault, command, device=None):
        self.device = device
        super().__init__(vault, vault.path, command)

    def prepare(self, command):
        vault, device = self.home, self.device
        if command.prepare:
            command.prepare(*filter(None, [vault, device]))
        self.key = vault.recovery_key
        return command.filled(key=self.key, home=vault.folder, accounts=device and device.state_folder)

    def act(self):
        if self.device:
            keep_sign_ins_recent(self.device.site.server)
        return super().act()

    def next_command(self):
        return self.home.run("list", check=False, recovery_code=self.key or "none")

    def observe(self, printed, tries):
        vault, status = self.home, self.home.status()
        state = {"state": status["state"], "policy": status.get("policyVersion"), "recovery": None, "contents": None}
        state["factors"] = {each["factor"]: each.get("attemptsLeft") for each in status["factors"]}
        state["opens"] = next(filter(None, map(self._open, tries)), None)
        if "recovery" in state["factors"]:
            keys = {"first": self.key, "printed": "".join(re.findall(r'"recoveryKey":"(.*?)"', printed))}
            state["recovery"] = next(name for name, key in keys.items() if key and self._open({"recovery_code": key}))
            vault.recovery_key = keys[state["recovery"]]
            state["contents"] = VaultReader(vault).contents()
        files = {*vault.stored_files()}
        # SQLite leaves a journal that holds nothing to the next change.
        files -= {"vault.db-journal"} if "vault.db" in files else set()
        state["files"] = sorted(re.sub(r"^documents/[0-9a-f]{32}$", "document", name) for name in files)
        state["keys"] = sorted(re.search(r"(\w+)-\w+$", alias)[1] for alias in vault.aliases)
        return state

    def _open(self, secret):
        result = self.home.run("--json", "list", check=False, **secret)
        assert result.returncode in (0, REFUSED, NOT_FOUND), result
        return None if result.returncode else (secret, [each["name"] for each in json.loads(result.stdout)["entries"]])


@pytest.mark.parametrize("name", [sampled(name, is_sample=name in ("put", "rekey")) for name in LOCAL])
def test_a_local_vault_is_left_old_or_new(new_vault, tpm_daemon, name):
    with contextlib.closing(VaultStage(new_vault(tpm_daemon), LOCAL[name])) as stage:
        stage.sweep(f"local {name}")


@pytest.mark.long
@pytest.mark.parametrize("name", LEASED)
def test_a_leased_vault_is_left_old_or_new(new_vault, device, name):
    with contextlib.closing(VaultStage(new_vault(device.daemon), LEASED[name], device)) as stage:
        stage.sweep(f"leased {name}")


@pytest.mark.parametrize("name", ["recover", "rm document"])
def test_nothing_is_destroyed_for_a_commit_that_a_power_cut_can_undo(new_vault, tpm_daemon, name):
    with contextlib.closing(VaultStage(new_vault(tpm_daemon), LOCAL[name])) as stage:
        stage.close_in(Fault.KILL)


def test_a_vault_whose_last_sync_fails_keeps_its_key(new_vault, tpm_daemon):
    with contextlib.closing(VaultStage(new_vault(tpm_daemon), LOCAL["init"])) as stage:
        assert stage.trial(stage.rehearse()[Fault], Fault.READ_ONLY) == "new"


@pytest.mark.parametrize("fault", [Fault.FULL, Fault.READ_ONLY])
def test_reading_goes_on_and_guesses_count_on_a_disk_that_takes_nothing(local_vault, fault):
    vault = local_vault.add_pin()
    vault.add_document("minutes", DOCUMENT)
    disk = FaultyDisk(vault.path)
    vault.environment |= disk.variables
    disk.spoil(1, fault)
    assert "has room" in vault.fails(FAILED, "DiskFailed", "factor", "remove", "pin").words
    assert vault.refuses("WrongSecret", pin=WRONG_PIN) == 2
    vault.assert_opens(pin=PIN)
    assert vault.read("cat", "minutes") == DOCUMENT


@needs_root
def test_a_read_only_mount_opens_and_does_not_hide_a_revocation(leased_vault, device, site):
    vault, mounts = leased_vault, read_only(leased_vault.path, device.state_folder)
    assert vault.run("get", RECORD, FIELD, under=mounts, pin=PIN).stdout == VALUE
    assert "has room" in vault.run("rm", RECORD, under=mounts, check=False, pin=PIN).stderr
    revoke(site)
    assert vault.run("get", RECORD, FIELD, under=mounts, check=False, pin=PIN).stdout == ""
    assert vault.aliases == set()
