"""Only the pinned issuer's answer to this very request destroys a vault, and it does so before any key is used."""

import json
import shutil

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from support.client import decode
from support.devicebind import FAILED, NOT_FOUND, REFUSED, UNREACHABLE
from support.proxy import Reply
from support.users import needs_root
from support.vault import CHECK_IN, PASSWORD, add_account, make_stale, revoke, statement


def assert_destroyed(vault):
    assert (vault.state, vault.aliases, vault.stored_files()) == ("unenrolled", set(), {})
    vault.refuses("NotEnrolled", status=NOT_FOUND)


@needs_root
def test_an_unlock_hears_of_it_before_it_uses_a_key(leased_vault, site):
    vault, copy = leased_vault, leased_vault.stored_files()

    def unsealings():
        trace = vault.folder / "trace"
        tracer = ["strace", "-fqq", "-s", "200", "-o", trace, "-e", "trace=write,sendto,sendmsg"]
        failure = vault.attempt("list", under=tracer, **vault.quickly)
        return failure and failure.name, trace.read_text().count("Keys.Unseal")

    assert unsealings() == (None, 1)
    revoke(site)
    assert unsealings() == ("Revoked", 0)
    assert_destroyed(vault)
    with site.proxy.intercepting(lambda _: b""):
        vault.restore(copy).refuses("OtherDevice")
        vault.refuses("OtherDevice", password=PASSWORD)


@pytest.mark.parametrize("state", ["unlocked", "stale", "on a locked device"])
def test_a_check_in_applies_it_in_any_state(leased_vault, site, state):
    with leased_vault.shell() as shell:
        if state == "stale":
            make_stale(leased_vault, site)
        elif state == "on a locked device":
            leased_vault.daemon.client.lock()
        revoke(site)
        leased_vault.fails(REFUSED, "Revoked", "check-in")
        if state == "unlocked":
            shell.assert_ends("no vault", status=NOT_FOUND)
    assert_destroyed(leased_vault)


@pytest.mark.parametrize("fate", ["forgotten", "deleted", "damaged", "enrolled anew"])
def test_it_is_heard_whatever_became_of_the_account(leased_vault, device, site, fate):
    file = device.state_folder / "default.json"
    if fate == "deleted":
        shutil.rmtree(device.state_folder)
    elif fate == "damaged":
        file.write_text("{")
    else:
        device.call("forget", "--yes")
    if fate == "enrolled anew":
        add_account(device).call("enroll", "--verification", "none")
        (device.state_folder / "bob.json").rename(file)
    leased_vault.assert_opens()
    revoke(site)
    leased_vault.refuses("Revoked")
    assert_destroyed(leased_vault)


def test_a_vault_of_format_1_asks_the_server_of_an_account_that_has_a_new_key(leased_vault, device, site):
    vault = leased_vault.make_format_1()
    device.call("forget", "--yes")
    add_account(device).call("enroll", "--verification", "none")
    (device.state_folder / "bob.json").rename(device.state_folder / "default.json")
    vault.assert_opens()
    revoke(site)
    vault.refuses("Revoked")


def test_a_vault_of_format_1_stays_closed_until_it_has_learnt_whom_to_ask(leased_vault, device, site):
    vault, away = leased_vault.make_format_1(), device.state_folder.with_name("away")
    device.state_folder.rename(away)
    vault.refuses("DeviceKeyChanged")
    away.rename(device.state_folder)
    vault.assert_opens()
    device.state_folder.rename(away)
    revoke(site)
    vault.refuses("Revoked")


def test_no_network_error_is_one(leased_vault, site):
    vault, before = leased_vault, leased_vault.stored_files()
    answers = [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{", Reply(200, b"<h1>Hotel login</h1>")]
    answers += [Reply.of(status, {"error": {"message": "revoked"}}) for status in (401, 403, 404, 410, 503)]
    answers += [Reply.of(200, {"revocation": True})]
    for answer in answers:
        with site.proxy.intercepting(lambda _, answer=answer: answer):
            assert vault.attempt("check-in").name != "Revoked", answer
            vault.assert_opens()
    with site.proxy.intercepting(site.proxy.stay_silent):
        vault.assert_opens()
    site.proxy.close()
    vault.fails(UNREACHABLE, "Unreachable", "check-in")
    vault.assert_opens()
    assert vault.stored_files() == before


def test_no_forged_or_misdirected_statement_is_one(leased_vault, site):
    vault, stranger = leased_vault, ec.generate_private_key(ec.SECP256R1())
    scalar = decode(json.loads(site.server.secrets_file.read_text())["leaseKey"])
    issuer = ec.derive_private_key(int.from_bytes(scalar), ec.SECP256R1())

    def answering(key, changes, **header):
        def action(request):
            claims = {"sub": request.json["client_key_id"], "nonce": request.json["nonce"], "iat": 1} | changes
            return Reply.of(200, {"revocation": statement(key, claims, **header)})

        return site.proxy.intercepting(action, CHECK_IN)

    for forgery in [
        answering(stranger, {}),
        answering(None, {}, algorithm="none"),
        answering(issuer, {}, kind="keystored-lease+jwt"),
        answering(issuer, {"nonce": "of an earlier request"}),
        answering(issuer, {"sub": "0" * 64}),
    ]:
        with forgery:
            vault.fails(FAILED, "UntrustedAnswer", "check-in")
            vault.assert_opens()
    # Each of those differs in one point from this, which is believed.
    with answering(issuer, {}):
        vault.refuses("Revoked")


def test_a_server_that_has_lost_the_key_revokes_nothing(leased_vault, site):
    before = leased_vault.stored_files()
    site.server.stop()
    site.server.database = site.server.folder / "empty.db"
    site.server.start()
    failure = leased_vault.attempt("check-in")
    assert (failure.status, failure.name) == (REFUSED, "Refused")
    leased_vault.assert_opens()
    assert leased_vault.stored_files() == before
