"""What an administrator's changes do to a leased vault, and the check-in that a timer runs."""

from support.devicebind import PIN, REFUSED
from support.fleet import put_identity, put_machine, revoke_machine
from support.gates import PASSCODE
from support.programs import wait_until
from support.relying_party import EMAIL, configuration, merged
from support.vault import NEW_PASSWORD, PASSWORD, make_stale, set_offline
from support.vault import PIN as VAULT_PIN


def unattended(vault, **secrets):
    return vault.call("check-in", "--unattended", **secrets)


def machine_of(site):
    [key] = site.keys.values()
    return key["machine_id"]


def test_a_mistake_in_the_list_or_a_suspension_wipes_nothing(leased_vault, site):
    vault, server = leased_vault, site.server
    server.reload(
        merged(server.config, configuration(insecure_allow_relaxed_attestation=False, require_listed_machine=True))
    )
    for mend in [
        lambda: (put_machine(server, machine_of(site)), put_identity(server, site.identity, EMAIL, state="inactive")),
        lambda: put_identity(server, site.identity, EMAIL),
    ]:
        vault.fails(REFUSED, "Refused", "check-in", "--unattended")
        vault.assert_opens()
        mend()
    assert unattended(vault) == {"renewed": True}


def test_the_timers_check_in_renews_when_it_can_and_hears_of_a_revocation_behind_a_lock(leased_vault, site):
    vault, client = leased_vault, leased_vault.daemon.client
    make_stale(vault, site)
    with site.proxy.intercepting(lambda _: b""):
        assert "did not answer" in unattended(vault)["reason"]
    assert (unattended(vault), vault.state) == ({"renewed": True}, "locked")

    client.set_passcode(PASSCODE)
    client.lock()
    with vault.daemon.connect().watch_prompts():
        assert unattended(vault) == {"renewed": False, "reason": "the keystore is locked"}
        revoke_machine(site.server, machine_of(site)).expect(200)
        vault.fails(REFUSED, "Revoked", "check-in", "--unattended")
    assert (vault.aliases, vault.stored_files()) == (set(), {})
    assert unattended(vault) == {"renewed": False, "reason": "it holds no leased vault"}


def test_it_asks_for_the_user_only_once_half_the_lease_is_gone(new_vault, device, site):
    vault, approval = new_vault(device.daemon), {"passcode": PASSCODE}
    device.daemon.client.set_passcode(PASSCODE)
    device.call("enroll", "--verification", "platform", "--authenticate", "passcode", **approval)
    device.call("step-up", **approval)
    vault.call(*vault.leasing(device), password=PASSWORD, **approval)
    assert "over half" in unattended(vault)["reason"]
    set_offline(site, window="6s")
    vault.call("check-in", **approval)
    set_offline(site, window="1h")
    wait_until(lambda: unattended(vault, **approval)["renewed"], "half of the lease is gone")
    assert "over half" in unattended(vault)["reason"]


def test_without_a_password_an_invitation_recovers_the_app_passcode(new_vault, new_device, site):
    device, email = new_device(site), "bob@example.org"
    vault, identity = new_vault(device.daemon), site.server.identity_command("add", email, "--no-password").stdout

    def sign_in():
        code = site.server.invite(identity.decode().strip())
        device.call("--server", site.url, "signin", email, "--no-password", invitation=code)

    sign_in()
    device.enroll()
    device.assert_logs_in()
    vault.call(*vault.leasing(device), password=PASSWORD)
    vault.add_pin()
    device.assert_logs_in()
    vault.fails(REFUSED, "SignInRequired", "recover", pin=VAULT_PIN, new_password=NEW_PASSWORD)
    sign_in()
    device.call("step-up", pin=PIN)
    vault.call("recover", pin=VAULT_PIN, new_password=NEW_PASSWORD)
    vault.call("list", password=NEW_PASSWORD)
