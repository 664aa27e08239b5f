"""python-fido2's client and server register and log in."""

import threading
import time

import pytest
from fido2.webauthn import AuthenticatorData

from support.gates import PASSCODE
from support.passkeys import ERR, Site, status_of
from support.programs import DEADLINE, wait_until

FLAG = AuthenticatorData.FLAG


@pytest.mark.parametrize("backend", ["file", "tpm"])
def test_a_site_registers_with_one_prompt_and_logs_in_with_one(authenticator, site, daemon):
    call = site.begin_registration("alice")
    prompt = authenticator.allow()
    assert (prompt["alias"], prompt["reason"]) == ("passkeys/new", "Make a passkey for example.com as alice")
    data = call.result(DEADLINE)
    assert (data.flags, data.counter, data.credential_data.aaguid) == (FLAG.UP | FLAG.UV | FLAG.AT, 0, bytes(16))

    [key] = daemon.client.keys()
    assert key["alias"] == f"passkeys/example.com/{key['id'][:16]}"
    assert key["id"] == data.credential_data.credential_id.hex()
    assert (key["algorithm"], key["securityLevel"]) == ("p256", daemon.levels[0])
    assert key["policy"]["accessibility"] == "whenUnlocked"
    assert key["policy"]["authentication"]["methods"] == ["passcode"]
    assert not key["policy"]["authentication"].get("validSeconds")
    assert key["attributes"] == {
        "site": "example.com",
        "user.id": b"alice".hex(),
        "user.name": "alice",
        "discoverable": "yes",
    }

    for name in ["alice", None]:
        call = site.begin_login(name)
        prompt = authenticator.allow()
        assert (prompt["reason"], prompt.get("requester")) == ("Log in to example.com as alice", None)
        account, response = call.result(DEADLINE)
        assert (account, response.user_handle) == ("alice", b"alice")
        assert (response.authenticator_data.flags, response.authenticator_data.counter) == (FLAG.UP | FLAG.UV, 0)


def test_deny_moves_through_the_accounts_last_used_first(authenticator, site):
    def next_second():
        now = int(time.time())
        wait_until(lambda: int(time.time()) > now, "the clock has moved on")

    site.register("alice")
    next_second()
    site.register("bob")
    next_second()
    call = site.begin_login()
    assert authenticator.deny()["reason"] == "Deny moves to the next account. Log in to example.com as bob"
    assert authenticator.allow()["reason"] == "Log in to example.com as alice"
    assert call.result(DEADLINE)[0] == "alice"

    call = site.begin_login()
    assert [authenticator.deny()["reason"].split()[-1] for _ in range(2)] == ["alice", "bob"]
    assert status_of(call) == ERR.NOT_ALLOWED


def test_a_passkey_that_is_not_discoverable_needs_its_id_and_names_no_user(authenticator, site):
    site.register("alice", discoverable=False)
    call = site.begin_login()
    assert authenticator.allow()["alias"] == "passkeys/click"
    assert status_of(call) == ERR.NO_CREDENTIALS
    call = site.begin_login("alice")
    authenticator.allow()
    account, response = call.result(DEADLINE)
    assert (account, response.user_handle) == ("alice", None)


def test_a_passkey_is_replaced_only_by_a_discoverable_one_that_was_approved(authenticator, site, daemon):
    def ids():
        return {bytes.fromhex(key["id"]) for key in daemon.client.keys()}

    kept = [site.register("bob"), Site(authenticator, "example.org").register("alice")]
    first = site.register("alice")
    before = ids()
    call = site.begin_registration("alice")
    authenticator.deny()
    assert status_of(call) == ERR.NOT_ALLOWED
    assert ids() == before

    kept.append(site.register("alice", discoverable=False))
    assert first.credential_data.credential_id in ids()
    kept.append(site.register("alice"))
    assert ids() == {data.credential_data.credential_id for data in kept}
    assert site.log_in("alice") == "alice"


def test_a_second_registration_of_an_account_is_excluded_after_a_click(authenticator, site, daemon):
    site.register("alice")
    call = site.begin_registration("alice", excluding=[site.accounts["alice"]])
    prompt = authenticator.allow()
    assert (prompt["alias"], prompt["methods"]) == ("passkeys/click", ["presence"])
    assert prompt["reason"] == "Say that there already is a passkey here for example.com as alice"
    assert status_of(call) == ERR.CREDENTIAL_EXCLUDED
    assert len(daemon.client.keys(prefix="passkeys/example.com/")) == 1


def test_a_locked_keystore_asks_to_unlock_and_signs_nothing_without(authenticator, site, daemon):
    site.register("alice")
    daemon.client.lock()
    for begin in [site.begin_login, site.begin_registration]:
        before = authenticator.log.count("gets no approval")
        cancel = threading.Event()
        call = begin("alice", event=cancel)
        assert authenticator.deny()["operation"] == "unlock"
        wait_until(lambda before=before: authenticator.log.count("gets no approval") > before, "the cause is logged")
        assert not call.done()
        cancel.set()
        assert status_of(call) == ERR.KEEPALIVE_CANCEL
    assert len(daemon.client.keys()) == 1

    call = site.begin_login("alice")
    assert [authenticator.allow()["operation"] for _ in range(2)] == ["unlock", "sign"]
    assert call.result(DEADLINE)[0] == "alice"


def test_a_cancelled_registration_ends_its_prompt_and_leaves_no_key(authenticator, site, daemon):
    cancel = threading.Event()
    call = site.begin_registration("alice", event=cancel)
    prompt = authenticator.prompter.next_prompt()
    cancel.set()
    assert status_of(call) == ERR.KEEPALIVE_CANCEL
    assert authenticator.prompter.next_ended() == prompt["id"]
    assert daemon.client.keys() == []


@pytest.mark.parametrize(("how", "left"), [("kill", ["passkeys/new"]), ("terminate", [])])
def test_a_registration_that_was_cut_off_gives_no_passkey_and_blocks_none(authenticator, site, daemon, how, left):
    site.begin_registration("alice")
    authenticator.prompter.next_prompt()
    getattr(authenticator.process, how)()
    authenticator.process.wait(DEADLINE)
    assert daemon.client.aliases() == left
    assert daemon.ctl("passkeys", "list", text=True).stdout == ""

    site = Site(authenticator.start())
    site.register("bob")
    assert len(daemon.client.keys()) == 1
    assert site.log_in() == "bob"


def test_an_absent_daemon_is_never_taken_for_an_absent_passkey(authenticator, site, daemon):
    site.register("alice")
    daemon.stop()
    assert [status_of(site.begin_login(name)) for name in ["alice", None]] == [ERR.OTHER] * 2
    assert str(daemon.socket) in authenticator.log
    daemon.start().client.unlock(PASSCODE)
    authenticator.prompter = daemon.connect().watch_prompts()
    assert site.log_in() == "alice"
