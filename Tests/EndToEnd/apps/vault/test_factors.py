"""What ties a vault to its machine, and how guesses at its factors are counted."""

import base64
import json

from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from support import devicebind
from support.client import encode
from support.devicebind import FAILED, REFUSED, UNREACHABLE, USAGE
from support.gates import NO_DELAYS
from support.terminal import Terminal
from support.vault import NEW_PASSWORD, PASSWORD, PIN, RECORD, WRONG_PASSWORD, WRONG_PIN
from support.vault_reader import VaultReader


def test_a_copy_on_another_machine_tests_no_guess_and_opens_by_recovery_key_alone(local_vault, new_vault, new_daemon):
    copy = new_vault(new_daemon("tpm").start()).copy_from(local_vault.add_pin())
    for secret in [{"password": PASSWORD}, {"password": WRONG_PASSWORD}, {"pin": PIN}, {"pin": WRONG_PIN}]:
        copy.refuses("OtherDevice", **secret)
    assert not copy.stretches("list", password=PASSWORD)
    key = copy.recovery_key
    for wrong in [key[:-1] + ("0" if key[-1] != "0" else "1"), key[:-1], PASSWORD]:
        copy.refuses("WrongSecret", recovery_code=wrong)
    copy.assert_opens(recovery_code=f"\ufeff {key.lower().replace('-', ' ')} \r")

    copy.call("recover", recovery_code=key, new_password=NEW_PASSWORD)
    copy.assert_opens(password=NEW_PASSWORD)
    assert copy.factors == {"password": 10, "recovery": None}
    assert local_vault.factors == {"password": 10, "pin": 3, "recovery": None}
    copy.daemon.stop()
    copy.assert_opens(recovery_code=key)


def test_a_copy_with_the_whole_keystore_tests_no_guess_on_another_chip(leased_vault, new_vault, new_daemon):
    leased_vault.daemon.stop()
    thief = new_daemon("tpm")
    thief.start().stop()
    copy = new_vault(thief.restore(leased_vault.daemon.stored_files()).start()).copy_from(leased_vault)
    for factor, right, wrong in [("password", PASSWORD, WRONG_PASSWORD), ("pin", PIN, WRONG_PIN)]:
        failure = copy.attempt("list", **{factor: right})
        assert failure and failure == copy.attempt("list", **{factor: wrong})
    assert leased_vault.sql("SELECT factor FROM wrappers ORDER BY 1") == [("password",), ("pin",)]


def test_a_vault_without_a_tpm_must_be_asked_for(new_vault, file_daemon):
    vault = new_vault(file_daemon)
    vault.fails(FAILED, "NeedsTPM", "init", "--local", password=PASSWORD)
    assert (vault.state, vault.aliases) == ("unenrolled", set())
    assert "WARNING" in vault.run("init", "--local", "--insecure-allow-software", password=PASSWORD).stderr
    assert vault.status()["factors"][0]["enforcedBy"] == "daemon"


def test_counts_outlast_a_restart_a_reboot_and_restored_folders(local_vault):
    vault, daemon = local_vault.add_pin(), local_vault.daemon
    daemon.stop()
    folder, store = vault.stored_files(), daemon.stored_files()
    daemon.start()
    assert vault.refuses("WrongSecret", pin=WRONG_PIN) == 2
    assert vault.refuses("WrongSecret", password=WRONG_PASSWORD) == 9
    daemon.restart()
    assert vault.factors == {"password": 9, "pin": 2, "recovery": None}
    daemon.kill()
    daemon.tpm.reboot()
    daemon.start()
    assert vault.restore(folder).refuses("WrongSecret", pin=WRONG_PIN) == 1

    daemon.stop()
    daemon.restore(store).start()
    assert vault.restore(folder).refuses("WrongSecret", password=WRONG_PASSWORD) == 8
    vault.refuses("FactorLost", pin=WRONG_PIN)
    daemon.stop()
    daemon.restore(store).start()
    assert vault.restore(folder).attempt("list", pin=PIN).name in ("FactorLost", "NoSuchFactor")


def test_the_limit_of_the_pin_removes_the_pin_alone(local_vault):
    vault = local_vault.add_pin()
    for no_pin in ["12345", "1" * 101, "12345a"]:
        vault.refuses("UnacceptableSecret", status=USAGE, pin=no_pin)
    assert [vault.refuses("WrongSecret", pin=WRONG_PIN) for _ in range(2)] == [2, 1]
    vault.assert_opens(pin=PIN)
    assert [vault.refuses("WrongSecret", pin=WRONG_PIN) for _ in range(2)] == [2, 1]
    vault.refuses("FactorLost", pin=WRONG_PIN)
    vault.refuses("NoSuchFactor", pin=PIN)
    assert (vault.state, vault.factors) == ("locked", {"password": 10, "recovery": None})
    assert vault.aliases == {vault.wrapper("password")["alias"]}
    vault.fails(REFUSED, "WrongSecret", "factor", "add", "pin", password=WRONG_PASSWORD, new_pin=PIN)
    vault.add_pin().assert_opens(pin=PIN)


def test_a_spent_password_comes_back_only_by_a_connected_sign_in(leased_vault, device, site):
    vault = leased_vault
    vault.daemon.set_policy(NO_DELAYS).restart()
    # Cheaper costs spare nine runs of Argon2id. They make every guess a wrong one, which is all that is needed.
    vault.sql("UPDATE wrappers SET record = replace(record, '\"memoryKiB\":65536', '\"memoryKiB\":8192')")
    assert [vault.refuses("WrongSecret", password=WRONG_PASSWORD) for _ in range(9)] == list(range(9, 0, -1))
    vault.refuses("FactorLost", password=WRONG_PASSWORD)
    vault.refuses("FactorLost", password=PASSWORD)
    assert (vault.state, vault.factors) == ("locked", {"pin": 3})

    with site.proxy.intercepting(lambda _: b""):
        vault.fails(UNREACHABLE, "NoReply", "recover", pin=PIN, new_password=NEW_PASSWORD)
    device.sign_in()
    vault.fails(REFUSED, "SecondFactorRequired", "recover", pin=PIN, new_password=NEW_PASSWORD)
    device.call("step-up")
    vault.call("recover", pin=PIN, new_password=NEW_PASSWORD)
    vault.assert_opens(password=NEW_PASSWORD)

    vault.call("factor", "remove", "pin")
    vault.run("add-file", "minutes", "-", input="text", password=NEW_PASSWORD)
    before = vault.stored_files()
    assert vault.attempt("recover", new_password=PASSWORD).status == USAGE
    assert vault.stored_files() == before
    vault.call("recover", "--yes", new_password=PASSWORD)
    assert vault.call("list", password=PASSWORD) == {"entries": []}
    assert (len(vault.aliases), [*vault.stored_files()]) == (1, ["vault.db"])


def test_a_pin_and_what_the_device_holds_give_no_new_password(new_vault, bound, site):
    vault = new_vault(bound.daemon)

    def sign_in():
        bound.sign_in().call("step-up", pin=devicebind.PIN)

    def assert_refused():
        vault.fails(REFUSED, "SignInRequired", "recover", pin=devicebind.PIN, new_password=NEW_PASSWORD)
        vault.fails(REFUSED, "SignInRequired", "recover", "--start-again", "--yes", new_password=NEW_PASSWORD)

    sign_in()
    vault.call(*vault.leasing(bound), password=PASSWORD)
    vault.call("factor", "add", "pin", password=PASSWORD, new_pin=devicebind.PIN)
    first = vault.wrapper("password")
    assert_refused()
    bound.call("login", pin=devicebind.PIN)
    assert_refused()
    bound.sign_in()
    site.server.sql("UPDATE proofs SET completed = completed - 300")
    bound.call("step-up", pin=devicebind.PIN)
    assert_refused()
    sign_in()
    vault.edit_header(source={"identity": "another"})
    assert_refused()
    assert vault.wrapper("password") == first
    vault.edit_header(source={"identity": site.identity})
    vault.call("recover", pin=devicebind.PIN, new_password=NEW_PASSWORD)
    assert vault.call("list", password=NEW_PASSWORD) == {"entries": []}


def counters(vault):
    return {each["factor"]: each["enforcedBy"] for each in vault.status()["factors"] if "attemptsLeft" in each}


def test_no_change_moves_a_count_out_of_the_tpm_unasked(local_vault, new_vault):
    vault, client = local_vault.add_pin(), local_vault.daemon.client
    for number in range(4):
        client.create(f"other{number}", "aes256", policy={"pinAttempts": 3}, pin=PIN.encode())
    assert client.get("other3")["enforcedBy"]["pinAttempts"] == "daemon"
    changes = [
        (["factor", "add", "pin"], {"password": PASSWORD, "new_pin": WRONG_PIN}),
        (["change-password"], {"password": PASSWORD, "new_password": PASSWORD}),
        (["recover"], vault.quickly | {"new_password": PASSWORD}),
        (["rekey"], {"password": PASSWORD}),
    ]
    # A copy frees no guard, so it may not borrow the spare one.
    copy, keys = new_vault(vault.daemon).copy_from(vault), vault.aliases
    for words, secrets in changes:
        copy.fails(FAILED, "NeedsTPMGuard", *words, **secrets)
    assert (counters(copy), copy.aliases) == ({"password": "tpm", "pin": "tpm"}, keys)
    copy.call("change-password", "--allow-daemon-count", password=PASSWORD, new_password=NEW_PASSWORD)
    assert counters(copy) == {"password": "daemon", "pin": "tpm"}
    for words, secrets in changes:
        vault.call(*words, **secrets)
        assert set(counters(vault).values()) == {"tpm"}, words


def test_a_recovery_on_a_chip_without_guards_must_be_asked_for(local_vault, new_vault, new_daemon):
    copy = new_vault(new_daemon("tpm").set_policy("[Keystore]\nMaxTPMGuards=0\n").start()).copy_from(local_vault)
    copy.fails(FAILED, "NeedsTPMGuard", "recover", new_password=NEW_PASSWORD, **copy.quickly)
    assert copy.aliases == set()
    copy.call("recover", "--allow-daemon-count", new_password=NEW_PASSWORD, **copy.quickly)
    assert counters(copy) == {"password": "daemon"}


def test_costs_are_raised_after_a_good_unlock_and_no_other(local_vault):
    vault, client, reader = local_vault, local_vault.daemon.client, VaultReader(local_vault)
    first, salt = vault.wrapper("password"), b"sixteen bytes..."
    pin = base64.b64encode(
        Argon2id(salt=salt, length=32, memory_cost=8192, iterations=1, lanes=1).derive(PASSWORD.encode())
    )
    client.delete(alias := first["alias"])
    client.create(alias, "aes256", policy={"accessibility": "whenUnlocked", "pinAttempts": 10}, pin=pin)
    old = first | {
        "argon2id": {"version": 1, "memoryKiB": 8192, "passes": 1, "lanes": 1, "salt": encode(salt)},
        "sealed": encode(client.seal(alias, reader.data_key, context=reader.wrapper_context("password"), pin=pin)),
    }
    vault.sql("UPDATE wrappers SET record = ? WHERE factor = 'password'", json.dumps(old))

    vault.refuses("WrongSecret", password=WRONG_PASSWORD)
    vault.assert_opens(recovery_code=vault.recovery_key)
    assert vault.wrapper("password") == old
    vault.assert_opens(password=PASSWORD)
    new = vault.wrapper("password")
    assert [new["argon2id"][name] for name in ("memoryKiB", "passes", "lanes")] == [65536, 3, 4]
    assert new["argon2id"]["salt"] != encode(salt)
    assert vault.aliases == {new["alias"]} != {alias}
    assert vault.status()["factors"][0]["enforcedBy"] == "tpm"
    vault.assert_opens(password=PASSWORD)
    assert vault.wrapper("password") == new


def test_removing_asks_first_on_a_terminal(local_vault):
    vault = local_vault.add_pin()
    for words in [["rm", RECORD], ["factor", "remove", "pin"]]:
        with Terminal(vault, "--dir", vault.path, *words, name="devicevault") as terminal:
            terminal.answer(b"Type 'remove'", b"no\n")
            assert terminal.finish() == FAILED
    vault.assert_opens(pin=PIN)
