"""A running install of the last release's packages, upgraded to today's by the changelog's steps and no others."""

import json
import types

import pytest

from beds import chips, trees
from beds.accounts import PASSWORD, Account, sign_and_verify
from beds.container import booted
from beds.host import documented, run

pytestmark = pytest.mark.long

EMAIL, PIN, PASSCODE = "alice@example.org", "493817", "open sesame"
CONFIG = "/etc/devicebind-server/config.yml"
SIGNERS = {
    "plain": "",
    "ssh/laptop": "",
    "rsa": "--algorithm rsa2048",
    "software": "--level software",
    "locked": "--accessibility when-unlocked",
}
SEALERS = {"aes": "--algorithm aes256", "hpke": "--purpose seal --accessibility after-first-unlock"}
VAULTS = {"local": "--local", "leased": "--account default"}
WEB = ["--unit=web", "-pDynamicUser=yes", "-pStateDirectory=web", "--working-directory=/var/lib/web"]
USE_AGENT = "SSH_AUTH_SOCK=$XDG_RUNTIME_DIR/keystored/ssh-agent ssh-add"


def set_up_with_the_release(machine):
    chips.start(machine, "laptop")
    for name in trees.PACKAGES:
        machine.run(trees.install(f"released-{name}"))
    chips.enable_keystore(machine, "laptop")
    machine.run(
        f"cat {chips.ROOTS} >/etc/devicebind-server/makers.pem; echo '        tpm_roots: [makers.pem]' >>{CONFIG}; "
        f"sed -i 's/first_factor: false/first_factor: true/' {CONFIG}; systemctl enable --now devicebind-server"
    )
    machine.run(f"devicebind-server identity add {EMAIL} --password-file -", stdin=PASSWORD)
    machine.run("keystorectl create key; keystorectl public key -o key.pem", *WEB)

    alice = Account(machine, "alice")
    alice.run(f"umask 077; mkdir ssh; echo {PIN} >pin; echo {PASSWORD} >password; echo {PASSCODE} >passcode")
    alice.set_passcode(PASSCODE)
    for alias, options in SIGNERS.items():
        alice.create(alias, options)
    alice.create("guarded", "--pin-attempts 3 --pin-file pin")
    for alias, options in SEALERS.items():
        alice.run(f"keystorectl create {alias} {options}; keystorectl seal {alias} password -o {alias}.sealed")
    alice.start_manager()
    alice.run(f"systemctl --user enable --now keystored-ssh-agent.socket; {USE_AGENT} -L >agent.pub")

    alice.run(f"devicebind --server http://127.0.0.1:4433 signin {EMAIL} --password-file password")
    alice.run("devicebind enroll --pin-file pin; devicebind login --pin-file pin")
    for name, options in VAULTS.items():
        vault = f"--dir {name} --password-file password"
        alice.run(f"devicevault init {options} {vault}; devicevault add-file paper plain.pem {vault}")
        alice.run(f"devicevault put bank iban {vault}", stdin=f"in the {name} vault")
    return alice


def upgrade(machine, alice):
    """Each step is in "Before you upgrade"."""
    machine.run(documented("operations", "keystorectl backup"))
    machine.run(documented("server", "tar -c -f /root/devicebind-server.tar"))
    # The server runs again, and she is still unlocked.
    alice.run("devicebind whoami")
    for name in trees.PACKAGES:
        machine.run(trees.install(name))
    machine.run(f"devicebind-server serve --check --config {CONFIG}")
    assert alice.is_locked()
    alice.unlock(PASSCODE)
    alice.run(documented("operations", "try-restart"))
    alice.run("keystorectl recovery new-code --passcode-file passcode -o code")


@pytest.fixture(scope="module")
def upgraded():
    with trees.fresh_copy(trees.extended_tree("fleet", trees.FLEET)) as root:
        for name in trees.PACKAGES:
            trees.add_package(root, trees.built_package(name, ".build/released"), f"released-{name}")
        with booted(root) as machine:
            alice = set_up_with_the_release(machine)
            before = {"version": alice.ask("status")["version"], "keys": alice.ask("list")["keys"]}
            before["config"] = machine.run(f"cat {CONFIG}")
            upgrade(machine, alice)
            yield types.SimpleNamespace(machine=machine, alice=alice, before=before)


def test_the_new_programs_run_and_the_settings_stay(upgraded):
    machine, alice = upgraded.machine, upgraded.alice
    version = run("dpkg-deb", "--field", trees.built_package("keystored"), "Version").strip()
    assert alice.ask("status")["version"] == version != upgraded.before["version"]
    running = {
        "keystored": machine.show("keystored.service", "MainPID"),
        "devicebind-server": machine.show("devicebind-server.service", "MainPID"),
        "keystorectl": alice.run("systemctl --user show --value --property=MainPID keystored-ssh-agent.service"),
    }
    for program, pid in running.items():
        assert machine.run(f"readlink /proc/{pid}/exe") == f"/usr/bin/{program}"
        assert machine.run(f"{program} --version") == f"{program} {version}"
    assert machine.run(f"cat {CONFIG}") == upgraded.before["config"]
    assert machine.show("keystored-uhid.socket", "ActiveState") == "active"
    assert machine.run("systemctl list-units --failed --no-legend 'keystored*' 'devicebind*'") == ""
    assert alice.ask("doctor")["healthy"]


def test_the_keys_of_a_user_and_of_a_service_sign_and_unseal(upgraded):
    alice = upgraded.alice
    levels = {key["id"]: key["securityLevel"] for key in upgraded.before["keys"]}
    assert {key["id"]: key["securityLevel"] for key in alice.ask("list")["keys"]}.items() >= levels.items()
    assert set(levels.values()) == {"tpm", "software"}
    for alias in SIGNERS:
        alice.assert_signs(alias)
    assert alice.refusal("sign guarded password --pin-file -", stdin="not the PIN") == "WrongPin"
    assert alice.run(sign_and_verify("guarded").replace(" -o ", " --pin-file pin -o ")) == "Verified OK"
    for alias in SEALERS:
        assert alice.run(f"keystorectl unseal {alias} {alias}.sealed") == PASSWORD
    alice.run(f"{USE_AGENT} -T agent.pub")
    assert upgraded.machine.run(sign_and_verify("key"), *WEB) == "Verified OK"


def test_the_passcode_still_guards_its_keys(upgraded):
    alice = upgraded.alice
    alice.run("keystorectl lock")
    assert alice.refusal("sign locked password") == "DeviceLocked"
    assert alice.refusal("unlock --passcode-file -", stdin="not the passcode") == "WrongPasscode"
    alice.unlock(PASSCODE)
    alice.assert_signs("locked")


def test_the_device_keeps_its_session_and_logs_in_anew(upgraded):
    def session():
        return json.loads(upgraded.alice.run("devicebind whoami --json"))

    old = session()
    upgraded.alice.run("devicebind login --pin-file pin")
    new = session()
    assert old["id"] != new["id"]
    for each in (old, new):
        assert (each["identity"]["traits"]["email"], each["authenticator_assurance_level"]) == (EMAIL, "aal2")


@pytest.mark.parametrize("name", VAULTS)
def test_a_vault_reads_and_writes(upgraded, name):
    alice, vault = upgraded.alice, f"--dir {name} --password-file password"
    assert alice.run(f"devicevault get bank iban {vault}") == f"in the {name} vault"
    if name == "leased":
        alice.run("devicevault check-in --dir leased")
    assert alice.run(f"devicevault cat paper {vault}") == alice.run("cat plain.pem")
    assert alice.run(f"devicevault put bank bic {vault}; devicevault get bank bic {vault}", stdin="later") == "later"


def test_a_secret_is_kept_and_the_new_code_opens_its_kit(upgraded):
    alice = upgraded.alice
    alice.run("keystorectl secret set token; keystorectl recovery export kit", stdin="a value")
    alice.run("keystorectl secret delete token; keystorectl recovery restore kit --recovery-code-file code")
    assert alice.run("keystorectl secret get token") == "a value"
