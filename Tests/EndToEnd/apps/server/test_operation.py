"""Starting, configuring, reloading and watching the server."""

import re
import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.flows import Account, Flow, by_password, change, is_refused, lock_out, log_in, nodes
from support.phones import Android
from support.programs import DEADLINE, run
from support.relying_party import configuration

KRATOS = """\ufeff# Only some of this is ours.
version: v1.3.0
log: {level: debug}
serve:
  public:
    cors: {enabled: true}
selfservice:
  default_browser_return_url: https://example.org/
  methods:
    password:
      enabled: true
    deviceauthn:
      enabled: true
      config:
        first_factor: true
        pin_max_attempts: 2
        insecure_allow_relaxed_attestation: true
        android_allow_expired_factory_certificates: false
        ios_app_ids:
          - ABCDE12345.org.example.App
""".replace("\n", "\r\n")


def has_first_factor(server):
    return bool(nodes(Flow(server, "login").json, "deviceauthn_nonce"))


def test_a_kratos_file_saved_on_windows_is_read(new_server):
    server = new_server()
    words = server.command_line()
    server.config_file.write_bytes(KRATOS.encode())
    phone = Account(server.start(words)).enrol(Android())
    log_in(server, phone.login).expect(200)
    lock_out(server, phone, 2)
    assert is_refused(log_in(server, phone.login))
    assert "no effect here: version, log, serve.public.cors, selfservice.default_browser_return_url\n" in server.log


def test_the_units_check_fails_on_what_a_reload_would_not_take(new_server):
    server = new_server()
    for settings, status in ({}, 0), ({"tpm_crls": ["missing.crl"]}, 1), ({"android_revocation_list": "missing"}, 1):
        server.config = configuration(**settings)
        result = run(*server.command_line(), "--check", check=False)
        assert (result.returncode, b"missing" in result.stderr) == (status, bool(status))
    tls = {"cert": {"path": "missing.pem"}, "key": {"path": "missing.key"}}
    server.config = configuration({"serve.public.tls": tls})
    assert b"missing.pem" in run(*server.command_line(), "--check", check=False).stderr
    assert not server.database.exists()


def test_the_check_covers_the_options_too(new_server):
    def complaint():
        return run(*server.command_line(), "--check", check=False).stderr.decode()

    server = new_server(configuration(insecure_allow_relaxed_attestation=None), dev=False)
    assert complaint() == ""
    server.admin_token_file.write_text("short")
    assert "16" in complaint()
    server.secrets_file.touch(mode=0o600)
    assert "secrets.json is damaged" in complaint()
    server.listen[0] = "0.0.0.0:0"
    assert "plain HTTP" in complaint()


def test_dev_without_a_file_takes_a_simulated_phone_and_warns(new_server):
    server = new_server()
    server.config = None
    log_in(server.start(), Account(server).enrol(Android()).login).expect(200)
    assert "relaxed" in server.log


@pytest.mark.parametrize(
    ("config", "said"),
    [
        (configuration(first_facter=True), "first_factor"),
        (configuration(first_factor="perhaps"), "server.yml:"),
        (configuration(pin_max_attempts=0), "server.yml:"),
        (configuration(max_keys=10**30), "server.yml:"),
        (configuration(tpm_roots=["missing.pem"]), "missing.pem"),
        (configuration(hooks=[{"url": "file:///dev/null"}]), "https"),
        (configuration(hooks=[{"url": "http://hooks.invalid/"}]), "https"),
        (configuration(hooks=[{"url": "http://127.0.0.1/geräte"}]), "ASCII"),
        (configuration(hooks=[{"url": "http://127.0.0.1/", "events": ["enroled"]}]), "enrolled"),
        (configuration(hooks=[{"url": "http://127.0.0.1/"}] * 101), "100 items"),
        (configuration(ios_app_ids=["A.b"] * 1001), "1000 items"),
        (configuration({"session.lifespan": f"{2**63 - 1}s"}), "server.yml:"),
        (configuration({"selfservice.flows.settings.required_aal": "aal0"}), "aal1"),
        (configuration({"serve.public.trusted_proxies": ["10.0.0.0/33"]}), "server.yml:"),
        (configuration({"serve.public.limits.conections": 1}), "connections"),
        (configuration({"serve.public.tls.cert.path": "cert.pem"}), "key.path"),
        ({"selfservice": {"methods": {"deviceauth": {}}}}, "deviceauthn"),
    ],
)
def test_a_faulty_configuration_stops_the_start_before_anything_is_made(new_server, config, said):
    server = new_server(config)
    assert said in server.refusal_to_start()
    assert not server.database.exists() and not server.secrets_file.exists()


def test_relaxed_attestation_needs_dev(new_server):
    assert "--dev" in new_server(dev=False).refusal_to_start()


@pytest.mark.parametrize("listener", [0, 1])
def test_plain_http_off_loopback_is_refused(new_server, listener):
    server = new_server(configuration(insecure_allow_relaxed_attestation=None), dev=False)
    # The port is taken, so not even a server without this check could open it to the network.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        server.listen[listener] = f"0.0.0.0:{taken.getsockname()[1]}"
        assert "base_url" in server.refusal_to_start()


def test_a_port_in_use_and_a_weak_admin_token_are_named(new_server, sqlite_server):
    server = new_server()
    server.listen[1] = sqlite_server.listen[0]
    assert sqlite_server.listen[0] in server.refusal_to_start()
    server = new_server()
    for token in "", "fifteen letters", "a" * 15:
        server.admin_token_file.write_text(token)
        assert "16" in server.refusal_to_start()


def test_a_reload_takes_a_good_file_and_keeps_the_old_settings_for_a_bad_one(sqlite_server):
    server = sqlite_server
    server.reload(configuration(first_factor=False, max_kyes=3), expect="max_kyes")
    assert has_first_factor(server)
    assert "configuration reloaded" not in server.log
    assert not has_first_factor(server.reload(configuration(first_factor=False)))


def test_systemd_is_told_when_it_is_ready(new_server):
    server = new_server()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        server.environment["NOTIFY_SOCKET"] = str(server.folder / "notify")
        manager.bind(server.environment["NOTIFY_SOCKET"])
        manager.settimeout(DEADLINE)
        server.start()
        assert b"READY=1" in manager.recv(1024)
    assert server.call("GET", "/health/ready").json == server.call("GET", "/health/alive").json == {"status": "ok"}


def test_head_is_get_without_the_body(sqlite_server):
    server, alice = sqlite_server, Account(sqlite_server)
    public = [
        "/health/alive",
        "/health/ready",
        "/sessions/whoami",
        "/self-service/settings/api",
        "/device/lease-issuer",
    ]
    for path in public:
        head, get = (server.call(method, path, token=alice.token) for method in ("HEAD", "GET"))
        assert (head.status, int(head.headers["Content-Length"])) == (200, len(get.body)), path
    for path in "/health/ready", "/metrics", f"/admin/identities/{alice.id}":
        assert server.admin("HEAD", path).status == 200
        assert server.call("HEAD", path, url=server.admin_url).status == 401
    assert server.call("HEAD", "/self-service/logout/api").status == 405
    assert server.call("POST", "/health/alive").headers["Allow"] == "GET, HEAD"
    with socket.create_connection(server.listen[0].split(":"), DEADLINE) as link, link.makefile("rb") as reply:
        link.sendall(b"HEAD /health/alive HTTP/1.0\r\n\r\n")
        assert reply.read().endswith(b"\r\n\r\n")


def test_metrics_count_what_happened_and_name_nobody(sqlite_server):
    server, alice = sqlite_server, Account(sqlite_server)
    phone = alice.enrol(Android())
    log_in(server, phone.login).expect(200)
    log_in(server, by_password(password="not the password")).expect(400)
    lock_out(server, phone, 6)
    alice.rotate(phone)
    change(server, alice.elevate(), phone.removal).expect(200)
    for index in range(3):
        server.call(f"METHOD{index}", f"/stranger{index}")

    text = server.admin("GET", "/metrics").body.decode()
    families = {family.name: family for family in text_string_to_metric_families(text)}
    assert all(family.type in ("counter", "gauge") and family.documentation for family in families.values())
    logins = {
        (each.labels["method"], each.labels["result"]): each.value for each in families["devicebind_logins"].samples
    }
    assert {name: count for name, count in logins.items() if count} == {
        ("password", "accepted"): 1,
        ("password", "refused"): 1,
        ("deviceauthn", "accepted"): 1,
        ("deviceauthn", "refused"): 6,
        ("lookup_secret", "accepted"): 1,
    }
    assert server.metric("pin_proofs_tested_total") == 6
    assert [server.metric("key_events_total", event=each) for each in ("enrolled", "locked", "rotated", "removed")] == [
        1
    ] * 4
    assert server.metric("requests_total", status="400") == 7
    assert not re.search(f"stranger|METHOD|alice|{alice.id}|{phone.id}", text)


def test_each_request_is_one_line_of_the_log(sqlite_server):
    earlier = len(sqlite_server.log)
    Flow(sqlite_server, "login", state="private")
    sqlite_server.call("GET", "/sessions/whoami")
    first, second = sqlite_server.log[earlier:].splitlines()
    assert re.search(r"GET /self-service/login/api\b.*200", first) and "private" not in first
    assert re.search(r"GET /sessions/whoami\b.*401", second)
