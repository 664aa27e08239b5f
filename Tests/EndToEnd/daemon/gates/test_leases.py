"""Leased keys on both backends. PyJWT makes the leases; the Swift tests move the wall clock and reboot."""

import base64
import json

import jwt
import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from support.client import refused
from support.gates import PIN, WRONG
from support.judges import assert_signs
from support.leases import DAY, TYPE, Issuer
from support.programs import run, wait_until
from support.users import ALICE, needs_root


def base64url(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


@pytest.fixture
def issuer():
    return Issuer()


def assert_expired(client, alias="key", **options):
    assert client.get(alias, **options)["leaseSecondsLeft"] == 0
    with refused("LeaseExpired", alias=alias):
        client.sign(alias, b"message", **options)


def test_one_lease_opens_every_key_with_its_terms_and_no_other(daemon, client, issuer):
    keys = [client.create(level, securityLevel=level, policy=issuer.policy) for level in daemon.levels]
    client.create("other issuer", policy=Issuer().policy)
    client.create("other subject", policy={"lease": issuer.terms | {"subject": "Device"}})
    for key in keys:
        assert (key["leaseSecondsLeft"], key["enforcedBy"]["lease"]) == (0, "daemon")
        assert_expired(client, key["alias"])
    assert DAY - 600 < issuer.renew(client) <= DAY
    for key in keys:
        assert_signs(client, key)
    assert [key["alias"] for key in client.keys() if key["leaseSecondsLeft"]] == sorted(daemon.levels)
    assert_expired(client, "other issuer")
    assert_expired(client, "other subject")


def test_the_end_of_a_lease_closes_a_key_and_costs_no_pin_attempt(client, issuer):
    client.create("key", "aes256", policy=issuer.policy | {"pinAttempts": 1}, pin=PIN)
    issuer.renew(client)
    sealed = client.seal("key", b"secret", pin=PIN)
    issuer.renew(client, seconds=3)
    wait_until(lambda: client.get("key")["leaseSecondsLeft"] == 0, "the lease ends")
    for pin in PIN, WRONG:
        with refused("LeaseExpired"):
            client.unseal("key", sealed, pin=pin)
    issuer.renew(client)
    assert client.unseal("key", sealed, pin=PIN) == b"secret"


def test_what_is_not_the_issuers_lease_is_rejected_and_spends_no_nonce(client, issuer):
    client.create("key", policy=issuer.policy)
    claims = issuer.claims(client)
    good = issuer.sign(claims)
    header, payload, signature = good.split(".")
    in_der = issuer.key.sign(f"{header}.{payload}".encode(), ec.ECDSA(hashes.SHA256()))
    longer = base64url(json.dumps(claims | {"exp": 9 * DAY}).encode())
    leases = [
        *(issuer.sign(claims, typ=typ) for typ in ["JWT", "keystored-revocation+jwt", None]),
        issuer.sign(claims, crit=["future"], future=1),
        jwt.encode(claims, None, "none", {"typ": TYPE}),
        jwt.encode(claims, base64url(issuer.terms["issuer"]), "HS256", {"typ": TYPE}),
        Issuer().sign(claims),
        *(issuer.sign({name: claims[name] for name in claims.keys() - {gone}}) for gone in claims.keys() - {"app"}),
        *(issuer.sign(claims | {"exp": exp}) for exp in [1000, 999, "9000", 9000.5, 2**63 - 1, 10**30]),
        issuer.sign(claims | {"iat": -(2**63)}),
        issuer.sign(claims | {"sub": "other"}),
        issuer.sign(claims | {"nonce": "0" * 64}),
        issuer.sign(claims | {"app": "x" * 8192}),
        *(f"{header}.{payload}.{other}" for other in ["", base64url(in_der), base64url(bytes(64)), signature + "=="]),
        f"{header}.{longer}.{signature}",
        *("", "..", f"{header}.{payload}", good + ".", "é.é.é"),
    ]
    for lease in leases:
        with refused("LeaseRejected"):
            issuer.offer(client, lease)
    assert_expired(client)
    assert issuer.offer(client, good) > 0
    with refused("LeaseRejected"):
        issuer.offer(client, good)


def test_terms_that_no_lease_could_meet_are_refused(client, issuer):
    changes = [{"issuer": b""}, {"issuer": issuer.terms["issuer"] + b"\0"}, {"subject": ""}, {"subject": "x" * 256}]
    for terms in [Issuer(curve=ec.SECP384R1()).terms, *(issuer.terms | change for change in changes)]:
        with refused("InvalidParameter"):
            client.create("key", policy={"lease": terms})
        with refused("InvalidParameter"):
            client.call("BeginLease", terms=terms)
    assert client.keys() == []


def test_a_lease_outlasts_a_crash_and_a_nonce_does_not(daemon, issuer):
    key = daemon.client.create("key", policy=issuer.policy)
    left = issuer.renew(daemon.client)
    unused = issuer.sign(issuer.claims(daemon.client, 9 * DAY))
    daemon.kill()
    client = daemon.start().client
    assert_signs(client, key)
    with refused("LeaseRejected"):
        issuer.offer(client, unused)
    assert client.get("key")["leaseSecondsLeft"] <= left


@needs_root
def test_sleep_counts_by_the_kernels_clock_and_time_zones_do_not(file_daemon, issuer):
    daemon, command = file_daemon, file_daemon.command_line()

    def wake(after, zone):
        """In a time namespace CLOCK_BOOTTIME is ahead and CLOCK_MONOTONIC is not, as after sleep."""
        daemon.command_line = lambda: ["unshare", "--time", f"--boottime={after}", *command]
        daemon.variables["TZ"] = zone
        return daemon.restart().client

    key = daemon.client.create("key", policy=issuer.policy)
    issuer.renew(daemon.client, 3 * DAY)
    for days, zone in (1, "AAA-14"), (2, "BBB+12"):
        client = wake(days * DAY, zone)
        assert 0 <= (3 - days) * DAY - client.get("key")["leaseSecondsLeft"] < 600
        assert_signs(client, key)
    assert_expired(wake(3 * DAY, "UTC"))


def test_a_backup_holds_every_lease_as_expired(daemon, issuer, workspace):
    key = daemon.client.create("key", policy=issuer.policy)
    issuer.renew(daemon.client)
    archive = workspace / "backup.tar"
    daemon.ctl("backup", archive)
    assert_signs(daemon.client, key)
    daemon.stop()
    # Not even a free page of the snapshot has the record.
    assert b"elapsedMs" in b"".join(daemon.stored_files().values())
    assert b"elapsedMs" not in archive.read_bytes()
    run("tar", "--extract", "--file", archive, "--directory", daemon.restore({}).state)
    client = daemon.start().client
    assert_expired(client)
    issuer.renew(client)
    assert_signs(client, key)


def test_a_lease_ends_with_the_last_key_that_has_its_terms(client, issuer):
    client.create("first", policy=issuer.policy)
    second = client.create("second", policy=issuer.policy)
    issuer.renew(client)
    client.delete("first")
    assert_signs(client, second)
    client.delete("second")
    client.create("key", policy=issuer.policy)
    assert_expired(client)


@needs_root
def test_a_lease_is_its_owners_and_goes_with_a_purge(daemon, issuer):
    root, alice, owner = daemon.client, daemon.connect(ALICE), f"uid:{ALICE}"
    key = root.create("key", policy=issuer.policy)
    alice.create("key", policy=issuer.policy)
    issuer.renew(root)
    assert_expired(alice)
    assert_expired(root, owner=owner)
    issuer.renew(alice)
    assert_signs(alice, alice.get("key"))
    root.call("Purge", owner=owner)
    alice.create("key", policy=issuer.policy)
    assert_expired(alice)
    assert_signs(root, key)


def test_keystorectl_says_what_a_lease_means_now(file_daemon, issuer):
    def shown():
        return " ".join(file_daemon.ctl("show", "key", text=True).stdout.split())

    file_daemon.client.create("key", policy=issuer.policy)
    assert "It has none now: its app must reconnect. Only the daemon counts the time" in shown()
    result = file_daemon.ctl("sign", "key", __file__, "-o", file_daemon.folder / "signature", check=False)
    assert (result.returncode, b"Reconnect" in result.stderr) == (3, True)
    issuer.renew(file_daemon.client, 2 * DAY + 3000)
    assert "That ends in 2d" in shown()
