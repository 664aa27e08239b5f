"""Credentials under a real systemd, and moving in from gnome-keyring's own units."""

from beds.accounts import PASSWORD, Account
from support.recipes import recipe

UNIT = """
[Service]
Type=oneshot
DynamicUser=yes
LoadCredential=db:/run/keystored/credentials
StateDirectory=%N
ExecStart=cp ${CREDENTIALS_DIRECTORY}/db ${STATE_DIRECTORY}/got
"""


def load(machine, name):
    """What the service got, or None if it did not start."""
    machine.write(f"/etc/systemd/system/{name}.service", UNIT)
    machine.run(f"rm -f /var/lib/{name}/got; systemctl daemon-reload")
    if machine.attempt(f"systemctl start {name}").returncode == 0:
        return machine.run(f"cat /var/lib/{name}/got")
    assert machine.show(name, "ExecMainStatus") == "243", "it failed for another reason than its credentials"
    return None


def test_a_service_gets_its_secret_or_does_not_start(machine):
    assert load(machine, "web") is None, "installing has enabled the socket"
    machine.run(recipe("secrets.md", "credentials"), stdin="hunter2")
    assert load(machine, "web") == "hunter2"
    assert load(machine, "other") is None
    assert "other.service has no secret 'db'" in machine.run("journalctl --sync; journalctl -u keystored-credentials")
    assert "Protocol error" in machine.run("journalctl -u other")

    machine.run("systemctl stop keystored.service keystored-credentials.service")
    assert load(machine, "web") == "hunter2", "both start on demand"
    machine.run("systemctl stop keystored.socket keystored.service")
    assert load(machine, "web") is None
    machine.run("systemctl start keystored.socket")

    machine.run("head -c 1048000 /dev/zero | tr '\\0' x | keystorectl secret set db --owner unit:large.service")
    assert len(load(machine, "large")) == 1_048_000


def test_systemd_takes_a_hang_up_for_an_empty_secret(installed):
    """This is why a failure is answered with too much."""
    installed.write(
        "/etc/systemd/system/mute.socket", "[Socket]\nListenStream=/run/keystored/credentials\nAccept=yes\n"
    )
    installed.write("/etc/systemd/system/mute@.service", "[Service]\nExecStart=true\nStandardInput=socket\n")
    installed.run("systemctl start mute.socket")
    assert load(installed, "web") == ""


def test_the_keystore_takes_gnome_keyrings_place_and_gives_it_back(keyring_machine):
    machine, user = keyring_machine, Account(keyring_machine, "alice")

    def log_in_again():
        machine.run(f"systemctl restart user@{user.uid}.service")

    def provider():
        user.run("busctl --user call org.freedesktop.secrets /org/freedesktop/secrets org.freedesktop.DBus.Peer Ping")
        return user.run("busctl --user status org.freedesktop.secrets | sed -n 's/^Comm=//p'")

    def unlock_gnome_keyring():
        user.run("systemctl --user start gnome-keyring-daemon.service")
        user.run("pamtester keyring-login alice authenticate", stdin=f"{PASSWORD}\n")

    machine.write("/etc/pam.d/keyring-login", "auth required pam_unix.so\nauth required pam_gnome_keyring.so\n")
    user.start_manager()
    unlock_gnome_keyring()
    # That has made the login keyring, which gnome-keyring puts on the bus only when it next starts.
    log_in_again()
    unlock_gnome_keyring()
    user.run("secret-tool store --label Mail host mail", stdin="before")
    assert provider() == "gnome-keyring-d", "installing has changed something"

    assert "recovery new-code" in user.attempt(recipe("secret-service.md", "enable")).stderr
    user.run("keystorectl recovery new-code")
    user.run(recipe("secret-service.md", "enable"))
    assert user.run("systemctl --user is-enabled keystored-recovery.timer") == "enabled"
    log_in_again()
    assert user.attempt("systemctl --user start gnome-keyring-daemon.service").returncode != 0
    assert user.attempt("busctl --user call org.gnome.keyring / org.freedesktop.DBus.Peer Ping").returncode != 0
    assert (user.run("secret-tool lookup host mail"), provider()) == ("before", "keystorectl")
    assert "keystorectl (pid" in user.attempt("keystorectl doctor").stdout
    user.run("secret-tool store --label Chat host chat", stdin="meanwhile")

    user.run("keystorectl secret-service disable")
    log_in_again()
    unlock_gnome_keyring()
    user.run("keystorectl secret-service export")
    assert (user.run("secret-tool lookup host chat"), provider()) == ("meanwhile", "gnome-keyring-d")
