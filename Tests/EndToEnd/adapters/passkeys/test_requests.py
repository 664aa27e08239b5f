"""What browsers send beside registering and logging in, and which keys count as a site's passkeys."""

import contextlib
import os
import signal
import threading

import pytest
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from fido2 import cbor

from support.bus import Reader, reader_at_seat
from support.desktop import Desktop
from support.gates import BY_PASSCODE, BY_PRESENCE, PASSCODE, WHEN_UNLOCKED
from support.passkeys import CBOR, ERR, ES256, HASH, KEEPALIVE, Connection, descriptors, status_of
from support.programs import DEADLINE, wait_until
from support.users import needs_root

pytest_plugins = ["support.bus", "support.desktop"]

SITE = "example.com"


def probe(authenticator, site, *ids):
    return authenticator.begin(authenticator.ctap().get_assertion, site, HASH, descriptors(*ids), options={"up": False})


def register(authenticator, site=SITE, user=None, algorithms=ES256, **options):
    user = user or {"id": b"1", "name": "alice"}
    return authenticator.begin(authenticator.ctap().make_credential, HASH, {"id": site}, user, algorithms, **options)


def set_policy(daemon, setting):
    daemon.set_policy(f"[Keystore]\n{setting}\n").restart().client.unlock(PASSCODE)


def test_get_info_offers_verification_and_no_pin(authenticator):
    info = authenticator.ctap().info
    assert (info.versions, info.options) == (["FIDO_2_0"], {"rk": True, "up": True, "uv": True})
    assert (info.max_msg_size, info.max_creds_in_list, info.max_cred_id_length) == (7609, 64, 32)
    assert (info.algorithms, info.pin_uv_protocols, info.extensions) == (ES256, [1], [])


@pytest.mark.parametrize("backend", ["tpm"])
def test_a_probe_works_while_locked_asks_no_tpm_and_gives_nothing_that_a_site_accepts(authenticator, daemon):
    first, second = (authenticator.register(SITE, user_id=user) for user in [b"1", b"2"])
    daemon.client.lock()
    strangers = [bytes([number]) * 32 for number in range(62)]
    with daemon.relay.recording() as commands:
        answer = probe(authenticator, SITE, *strangers, second.credential_id, first.credential_id).result(DEADLINE)
        assert status_of(probe(authenticator, SITE, *strangers)) == ERR.NO_CREDENTIALS
        assert status_of(probe(authenticator, SITE)) == ERR.NO_CREDENTIALS
        assert status_of(probe(authenticator, "example.org", first.credential_id)) == ERR.NO_CREDENTIALS
    assert commands == []
    assert (answer.credential["id"], answer.auth_data.flags, answer.user) == (second.credential_id, 0, None)
    assert decode_dss_signature(answer.signature)
    with pytest.raises(InvalidSignature):
        answer.verify(HASH, second.public_key)


def test_verification_without_presence_is_no_probe(authenticator):
    credential = authenticator.register(SITE)
    call = authenticator.begin(authenticator.ctap().get_assertion, SITE, HASH, options={"up": False, "uv": True})
    authenticator.allow()
    call.result(DEADLINE).verify(HASH, credential.public_key)


def test_each_request_for_a_touch_waits_for_a_click_and_makes_no_passkey(authenticator, daemon):
    for site, options in {
        ".dummy": {},
        "localhost": {"user": {"id": b"\x01", "name": "dummy"}},
        "make.me.blink": {"pin_uv_param": b"", "pin_uv_protocol": 1},
    }.items():
        for answer, status in [(authenticator.allow, ERR.PIN_NOT_SET), (authenticator.deny, ERR.NOT_ALLOWED)]:
            call = register(authenticator, site, **options)
            assert answer()["reason"] == f"Choose this security key for {site}"
            assert status_of(call) == status
    [key] = daemon.client.keys()
    assert (key["alias"], key["policy"]["accessibility"]) == ("passkeys/click", "whenUnlocked")


def test_sites_that_share_a_prefix_share_no_passkey(authenticator, daemon):
    long = "x" * 80 + ".example"
    for own, other in [("a." + long, "b." + long), ("pam://host", "pam:"), ("caf\u00e9", "cafe\u0301")]:
        credential = authenticator.register(own).credential_id
        assert probe(authenticator, own, credential).result(DEADLINE)
        assert status_of(probe(authenticator, other, credential)) == ERR.NO_CREDENTIALS
    assert len(daemon.client.keys(prefix=f"passkeys/{long[-80:]}/")) == 1


def test_the_longest_site_and_name_fit_an_alias_and_a_reason(authenticator):
    site = "\u00e9" * 512
    for user_id in [b"", b"u" * 64]:
        authenticator.register(site, "\u202e\n" + "\u20ac" * 300, user_id)
    call = authenticator.begin(authenticator.ctap().get_assertion, site, HASH)
    assert authenticator.allow()["reason"].endswith(f" to ...{site[-40:]} as " + "\u20ac" * 21)
    assert call.result(DEADLINE).user["id"] in (b"", b"u" * 64)


@pytest.mark.parametrize(
    "policy",
    [
        WHEN_UNLOCKED,
        BY_PASSCODE | {"accessibility": "afterFirstUnlock"},
        BY_PRESENCE | WHEN_UNLOCKED,
        {"authentication": {"methods": ["passcode"], "validSeconds": 60}} | WHEN_UNLOCKED,
    ],
)
def test_a_key_that_would_sign_without_verifying_the_user_is_no_passkey(authenticator, daemon, policy):
    attributes = {"site": SITE, "user.id": "01", "user.name": "alice", "discoverable": "yes"}
    key = daemon.client.create(f"passkeys/{SITE}/own", policy=policy, attributes=attributes)
    for allowed in [descriptors(bytes.fromhex(key["id"])), None]:
        call = authenticator.begin(authenticator.ctap().get_assertion, SITE, HASH, allowed)
        assert authenticator.allow()["reason"] == f"Say that there is no passkey here for {SITE}"
        assert status_of(call) == ERR.NO_CREDENTIALS
    assert "UNUSABLE" in daemon.ctl("passkeys", "list", text=True).stdout


def test_other_algorithms_are_refused_and_extensions_ignored(authenticator):
    rs256 = [{"type": "public-key", "alg": -257}]
    assert status_of(register(authenticator, algorithms=rs256)) == ERR.UNSUPPORTED_ALGORITHM
    call = register(authenticator, algorithms=rs256 + ES256, extensions={"hmac-secret": True, "credProtect": 3})
    authenticator.allow()
    assert call.result(DEADLINE).auth_data.extensions is None


def test_a_full_keystore_says_so_and_tells_no_site_early_that_it_has_no_passkey(authenticator, daemon):
    authenticator.register(SITE)
    set_policy(daemon, "MaxKeys=1")
    assert status_of(register(authenticator)) == ERR.KEY_STORE_FULL
    cancel = threading.Event()
    call = authenticator.begin(authenticator.ctap().get_assertion, "example.org", HASH, event=cancel)
    wait_until(lambda: "gets no approval" in authenticator.log, "the cause is logged")
    cancel.set()
    assert status_of(call) == ERR.KEEPALIVE_CANCEL


@pytest.mark.parametrize(
    ("earlier", "methods"),
    [(None, ["passcode"]), (WHEN_UNLOCKED, ["passcode"]), (WHEN_UNLOCKED | BY_PRESENCE, ["presence"])],
)
def test_passkeys_and_clicks_work_where_policy_demands_the_passcode_of_new_keys(
    authenticator, daemon, earlier, methods
):
    if earlier:
        daemon.client.create("passkeys/click", policy=earlier)
    set_policy(daemon, "RequireAuthentication=passcode")
    authenticator.prompter = daemon.connect().watch_prompts()
    assert authenticator.register(SITE)
    call = register(authenticator, ".dummy")
    assert authenticator.allow()["methods"] == methods
    assert status_of(call) == ERR.PIN_NOT_SET


def test_an_expired_passkey_hides_no_other_and_counts_as_absent(authenticator, daemon):
    ids = {name: authenticator.register(SITE, name, name.encode()).credential_id for name in ["alice", "bob"]}
    expired = daemon.client.keys()[0]
    call = authenticator.begin(daemon.connect().restrict, expired["alias"], {"notAfter": 1})
    authenticator.allow()
    call.result(DEADLINE)
    del ids[expired["attributes"]["user.name"]]

    call = authenticator.begin(authenticator.ctap().get_assertion, SITE, HASH)
    assert authenticator.deny()["reason"].endswith(f" as {next(iter(ids))}")
    assert status_of(call) == ERR.NOT_ALLOWED
    call = authenticator.begin(
        authenticator.ctap().get_assertion, SITE, HASH, descriptors(bytes.fromhex(expired["id"]))
    )
    assert authenticator.allow()["alias"] == "passkeys/click"
    assert status_of(call) == ERR.NO_CREDENTIALS


def test_without_a_prompter_the_answer_comes_as_from_a_key_that_nobody_touches(authenticator):
    authenticator.register(SITE)
    authenticator.prompter.close()
    connection = authenticator.connect()
    connection.send(connection.open_channel(), CBOR, b"\x02" + cbor.encode({1: SITE, 2: HASH}))
    wait_until(lambda: "gets no approval" in authenticator.log, "the cause is logged")
    keep_alives = 0
    while (message := connection.receive(skipping=None))[1] == KEEPALIVE:
        keep_alives += 1
    assert message[1:] == (CBOR, bytes([ERR.USER_ACTION_TIMEOUT]))
    assert 300 < keep_alives <= 600


def test_the_desktop_words_a_prompt_for_a_passkey(desktop):
    desktop.daemon.client.set_passcode(PASSCODE)
    desktop.start_dunst()
    desktop.start_prompter()
    path = desktop.folder / "passkeys"
    process = desktop.keystorectl("passkeys", "serve", "--socket", path)
    wait_until(path.exists, "the authenticator listens")
    connection = Connection(path)
    connection.send(connection.open_channel(), CBOR, b"\x02" + cbor.encode({1: SITE, 2: HASH}))
    notification = desktop.next_notification()
    assert notification.title == "Allow the use of a passkey?"
    assert notification.body.startswith(f"A browser or another program wants to log in to <b>{SITE}</b>, for which")
    desktop.choose(notification, "Allow")
    assert connection.receive()[2] == bytes([ERR.NO_CREDENTIALS])
    connection.close()
    process.send_signal(signal.SIGTERM)
    assert (process.wait(DEADLINE), path.exists()) == (0, False)


@needs_root
def test_a_finger_approves_where_one_is_enrolled(stopped, bus):
    uid = Reader.USER.pw_uid
    reader = reader_at_seat(stopped, bus)
    stopped.start().connect(uid).set_passcode(PASSCODE)
    prompter = stopped.connect(uid).watch_prompts()
    with contextlib.closing(Desktop(stopped, uid)) as desktop:
        path = stopped.folder / "home/passkeys"
        path.parent.mkdir()
        os.chown(path.parent, uid, -1)
        desktop.start().keystorectl("passkeys", "serve", "--socket", path)
        wait_until(path.exists, "the authenticator listens")
        with contextlib.closing(Connection(path)) as connection:
            request = {1: HASH, 2: {"id": SITE}, 3: {"id": b"1"}, 4: ES256}
            connection.send(connection.open_channel(), CBOR, b"\x01" + cbor.encode(request))
            assert set(prompter.next_prompt()["methods"]) == {"passcode", "fingerprint"}
            reader.wait_for_scan()
            reader.touch("index")
            assert connection.receive()[2][0] == 0
