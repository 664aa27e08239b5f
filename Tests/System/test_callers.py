"""Who the daemon takes its callers for, when a real systemd has placed them."""

import json

from beds.accounts import error_of, sign_and_verify


def test_two_users_sign_with_keys_that_the_other_cannot_see(alice, bob):
    alice.create("key")
    alice.create("private")
    bob.create("key")
    alice.assert_signs("key")
    bob.assert_signs("key")
    assert alice.run("cat key.pem") != bob.run("cat key.pem")
    assert bob.aliases() == ["key"]
    assert bob.refusal("show private") == "KeyNotFound"
    assert bob.refusal(f"list --owner uid:{alice.uid}") == "PermissionDenied"
    assert "Permission denied" in bob.attempt("ls /var/lib/keystored").stderr


def test_dynamic_services_that_get_the_same_uid_share_no_keys(machine):
    def service(name, script):
        """systemd derives a dynamic uid from User=, so one name gives one uid."""
        options = [f"--unit={name}", "-pDynamicUser=yes", "-pUser=recycled", "--working-directory=/tmp"]
        return machine.run(script, *options)

    assert service("first", "id -u") == service("second", "id -u")
    assert json.loads(service("first", "keystorectl create key --json"))["owner"] == "unit:first.service"
    assert json.loads(service("second", "keystorectl list --json")) == {"keys": []}
    assert service("first", f"keystorectl public key -o key.pem; {sign_and_verify('key')}") == "Verified OK"


def test_a_flatpak_has_its_own_keys_and_an_unnamed_sandbox_is_refused(alice):
    def in_scope(name, command):
        sandbox = "unshare --map-current-user --pid --fork"
        return alice.attempt(f"systemd-run --user -q --scope --unit={name} {sandbox} keystorectl {command} --json")

    alice.start_manager()
    alice.create("own")
    made = in_scope("app-flatpak-org.example.Mail-1", "create mail")
    assert made.returncode == 0, made.stderr
    assert json.loads(made.stdout)["owner"] == f"uid:{alice.uid}/app:org.example.Mail"

    assert json.loads(in_scope("app-flatpak-org.example.Mail-2", "list").stdout) == {"keys": [json.loads(made.stdout)]}
    assert json.loads(in_scope("app-flatpak-org.example.Chat-3", "list").stdout) == {"keys": []}
    assert alice.aliases() == ["own"]

    refused = in_scope("unnamed", "list")
    assert error_of(refused) == "PermissionDenied"
    assert "sandbox" in refused.stderr
