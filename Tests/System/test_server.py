"""The server's package on a clean machine: its unit, a sign-in, and the life of its state."""

import json

from beds.accounts import PASSWORD, Account
from beds.host import documented, wait_until
from beds.trees import APT_GET, install

SERVICE = "devicebind-server.service"
ENABLE = f"systemctl enable --now {SERVICE}"
STATE = "/var/lib/devicebind-server"
CONFIG = "/etc/devicebind-server/config.yml"
EMAIL = "alice@example.org"
PROBE = r"GET /health/ready HTTP/1.0\r\n\r\n"


def readiness(machine):
    """The HTTP status of /health/ready. The bed has no HTTP client but bash."""
    return int(machine.run(f"exec 3<>/dev/tcp/127.0.0.1/4433; printf '{PROBE}' >&3; cat <&3").split()[1])


def add_alice(machine):
    """Gives her an identity, and a keystore for her session's token."""
    machine.run(f"devicebind-server identity add {EMAIL} --password-file -", stdin=PASSWORD)
    machine.run(f"{install('keystored')}; systemctl enable --now keystored.socket")
    return Account(machine, "alice")


def sign_in(account, password=PASSWORD):
    return account.attempt(f"devicebind --server http://127.0.0.1:4433 signin {EMAIL} --password-file -", password)


def signed_in_as(account):
    return json.loads(account.run("devicebind whoami --json"))["identity"]["traits"]["email"]


def test_the_unit_serves_from_a_tight_sandbox_with_only_its_declared_dependencies(server, record_testsuite_property):
    assert server.show(SERVICE, "ActiveState") == "inactive"
    assert server.run(f"find /var/lib /usr/bin -path '{STATE}*' -o -name 'keystore*'") == ""
    assert server.run(f"systemd-analyze --man=no verify {SERVICE} 2>&1") == ""
    exposure, report = server.exposure(SERVICE)
    record_testsuite_property(f"exposure of {SERVICE}", exposure)
    assert exposure <= 1.3, report

    # No wait: the start returns only once the server has said that it listens.
    server.run(ENABLE)
    assert readiness(server) == 200
    pid = server.show(SERVICE, "MainPID")
    assert server.run(f"awk '/^(Uid|CapBnd|NoNewPrivs):/ {{ print $2 }}' /proc/{pid}/status").split() == [
        server.run("id -u devicebind-server"),
        "0" * 16,
        "1",
    ]
    modes = server.run(f"cd {STATE}; stat -c '%U %a' . devicebind.db secrets.json admin-token").splitlines()
    assert modes == ["devicebind-server 700", *["devicebind-server 600"] * 3]

    server.run(f"systemctl reload {SERVICE}")
    wait_until(lambda: "configuration reloaded" in server.run(f"journalctl _PID={pid}"), "it has reloaded")

    server.run(f"sed -i s/first_factor/first_facter/ {CONFIG}")
    assert server.attempt(f"systemctl reload {SERVICE}").returncode != 0
    assert readiness(server) == 200
    assert server.attempt(f"systemctl restart {SERVICE}").returncode != 0


def test_the_documented_drop_in_serves_tls_on_port_443(server):
    server.run(
        "cd /etc/devicebind-server; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
        "-subj /CN=localhost -keyout key.pem -out chain.pem; chgrp devicebind-server key.pem; chmod 640 key.pem"
    )
    tls = {"cert": {"path": "chain.pem"}, "key": {"path": "key.pem"}}
    server.run(
        f"cat >>{CONFIG}", stdin=f"serve: {json.dumps({'public': {'base_url': 'https://localhost', 'tls': tls}})}"
    )
    server.write(f"/etc/systemd/system/{SERVICE}.d/override.conf", documented("server", "AmbientCapabilities"))
    server.run(f"systemctl daemon-reload; {ENABLE}")

    client = (
        "openssl s_client -quiet -ignore_unexpected_eof -verify_return_error -CAfile /etc/devicebind-server/chain.pem"
    )
    assert server.run(f"printf '{PROBE}' | {client} 127.0.0.1:443").split()[1] == "200"


def test_a_user_signs_in_and_stays_so_through_reinstalling_removing_and_purging(server):
    server.run(ENABLE)
    alice = add_alice(server)
    assert sign_in(alice, "not her password").returncode == 3
    done = sign_in(alice)
    assert done.returncode == 0, done.stderr
    assert signed_in_as(alice) == EMAIL
    secrets = server.run(f"sha256sum {STATE}/secrets.json {STATE}/admin-token")

    before = server.show(SERVICE, "MainPID")
    server.run(f"echo '# mine' >>{CONFIG}; {APT_GET} install --reinstall /root/devicebind-server.deb")
    assert server.show(SERVICE, "MainPID") != before
    assert signed_in_as(alice) == EMAIL

    for verb, keeps_edits in [("remove", True), ("purge", False)]:
        server.run(f"{APT_GET} {verb} devicebind-server")
        assert alice.attempt("devicebind whoami").returncode == 5
        server.run(install("devicebind-server"))
        assert server.run(f"tail -n 1 {CONFIG}").endswith("# mine") == keeps_edits
        assert (server.show(SERVICE, "ActiveState") == "active") == keeps_edits
        server.run(ENABLE)
        assert signed_in_as(alice) == EMAIL
        assert server.run(f"sha256sum {STATE}/secrets.json {STATE}/admin-token") == secrets


def test_an_identity_added_before_the_first_start_survives_the_documented_backup_and_restore(server):
    alice = add_alice(server)
    server.run(ENABLE)
    assert sign_in(alice).returncode == 0

    server.run(documented("server", "tar -c"))
    server.run(f"devicebind-server identity delete {EMAIL} --yes")
    assert alice.attempt("devicebind whoami").returncode != 0

    server.run(documented("server", "tar -x"))
    assert sign_in(alice).returncode == 0
    assert signed_in_as(alice) == EMAIL
