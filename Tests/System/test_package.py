"""The package's life on a clean machine, and that of the store beside it."""

import json

from beds.accounts import PASSWORD, Account
from beds.host import documented, wait_until
from beds.trees import APT_GET, install

ENABLE = "systemctl enable --now keystored.socket"
STORE = "/var/lib/keystored"


def test_installing_and_enabling_make_no_store_and_the_first_caller_does(installed):
    assert installed.run("find / -xdev -name 'libswift*' -o -name swift -type f") == ""
    installed.run(ENABLE)
    assert installed.show("keystored.service", "ActiveState") == "inactive"
    assert installed.run("find /var/lib -path '/var/lib/keystored/*'") == ""

    assert json.loads(installed.run("keystorectl doctor --json"))["healthy"]
    assert installed.run(f"stat -c '%U %a' {STORE} {STORE}/keystore.db") == "keystored 700\nkeystored 600"

    installed.run("systemctl stop keystored.socket keystored.service; systemctl start keystored.socket")
    wait_until(lambda: installed.show("keystored.service", "ActiveState") == "active", "it starts with no caller")


def test_p11_kit_finds_the_module_and_with_the_daemon_its_token(installed):
    modules = installed.run("p11-kit list-modules")
    assert "libkeystored-pkcs11.so" in modules
    assert "token: keystored" not in modules
    installed.run(f"{ENABLE}; keystorectl create pkcs11/key")
    assert "token: keystored" in installed.run("p11-kit list-modules")
    assert "object=key;type=private" in installed.run("p11tool --list-all pkcs11:token=keystored")
    installed.run("p11tool --test-sign 'pkcs11:token=keystored;object=key'")


def test_reinstalling_removing_and_purging_keep_the_keys(installed):
    installed.run(ENABLE)
    alice = Account(installed, "alice")
    alice.create("key")

    before = installed.show("keystored.service", "MainPID")
    installed.run(f"{APT_GET} install --reinstall /root/keystored.deb")
    alice.assert_signs("key")
    assert installed.show("keystored.service", "MainPID") != before

    for verb in ["remove", "purge"]:
        installed.run(f"{APT_GET} {verb} keystored")
        assert installed.run("find /usr/bin -name 'keystore*'") == ""
        assert installed.show("keystored.service", "MainPID") == "0"
        assert installed.attempt("grep -r pam_keystored /etc/pam.d").returncode == 1
        assert alice.authenticate(PASSWORD)
        installed.run(f"{install('keystored')}; {ENABLE}")
        alice.assert_signs("key")


def test_the_documented_backup_and_restore_bring_back_the_keys_of_that_moment(installed):
    installed.run(ENABLE)
    alice = Account(installed, "alice")
    alice.set_passcode("a passcode")
    alice.create("kept", "--accessibility when-unlocked")
    daemon = installed.show("keystored.service", "MainPID")

    installed.run(documented("operations", "keystorectl backup"))
    assert installed.show("keystored.service", "MainPID") == daemon
    alice.run("keystorectl delete kept; keystorectl create later")

    installed.run(documented("operations", "tar -x"))
    assert alice.aliases() == ["kept"]
    alice.unlock("a passcode")
    alice.assert_signs("kept")
    alice.create("new")
    alice.assert_signs("new")


def test_a_store_made_with_the_device_key_credential_needs_it(installed):
    credential = "/etc/credstore/keystored.device-key"
    installed.run(f"umask 077; mkdir -p /etc/credstore; head -c 32 /dev/urandom >{credential}; {ENABLE}")
    alice = Account(installed, "alice")
    alice.create("key")
    assert "device.key" not in installed.run(f"ls {STORE}")

    installed.run(f"mv {credential} /root/aside; systemctl restart keystored.service")
    assert "keystored.device-key" in json.loads(alice.attempt("keystorectl status --json").stdout)["problem"]
    assert alice.refusal("sign key /etc/hostname") == "BackendUnavailable"

    installed.run(f"mv /root/aside {credential}; systemctl restart keystored.service")
    alice.assert_signs("key")


def test_the_user_unit_runs_a_private_daemon(installed):
    installed.run("systemctl disable --now keystored.socket")
    alice, bob = Account(installed, "alice"), Account(installed, "bob")
    alice.start_manager()
    alice.run("systemctl --user enable --now keystored.socket")
    alice.create("key")
    alice.run("systemctl --user reload keystored.service; systemctl --user restart keystored.service")
    alice.assert_signs("key")

    assert alice.run("stat -c %U .local/state/keystored/keystore.db") == "alice"
    assert installed.show("keystored.service", "ActiveState") == "inactive"
    assert bob.attempt(f"KEYSTORED_SOCKET=/run/user/{alice.uid}/keystored/socket keystorectl list").returncode == 5
