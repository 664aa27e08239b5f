"""The server's package on a clean machine: its unit, the manual's recipes, and the life of its state."""

import hmac
import json
import re
import textwrap
from pathlib import Path

from beds.accounts import PASSWORD, Account
from beds.host import documented, wait_until
from beds.trees import APT_GET, copy, dependencies, install

SERVICE = "devicebind-server.service"
ENABLE = f"systemctl enable --now {SERVICE}"
STATE = "/var/lib/devicebind-server"
CONFIG = "/etc/devicebind-server/config.yml"
DROP_IN = f"/etc/systemd/system/{SERVICE}.d/override.conf"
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


def follow(machine, words, stdin=""):
    """Runs the manual's block that has these words, in root's home."""
    machine.run(documented("server", words), "--working-directory=/root", stdin=stdin)


def install_from_debian(machine, name):
    copy(dependencies(name, [name]), Path(machine.root) / "root" / name)
    machine.run(f"DEBIAN_FRONTEND=noninteractive dpkg --install /root/{name}/*.deb")


def certify(machine, host, certificate, key):
    """Makes this machine that host, and leaves its certificate, its key and their `ca.pem` in root's home."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    machine.run(
        f"cd /root; echo 127.0.0.1 {host} >>/etc/hosts; {new} -subj /CN=CA -keyout ca.key -out ca.pem; "
        f"{new} -CA ca.pem -CAkey ca.key -subj /CN={host} -addext subjectAltName=DNS:{host} "
        f"-keyout {key} -out {certificate}"
    )


def sign_in(account, password=PASSWORD, server="http://127.0.0.1:4433"):
    return account.attempt(f"devicebind --server {server} signin {EMAIL} --password-file -", password)


def signed_in_as(account):
    return json.loads(account.run("devicebind whoami --json"))["identity"]["traits"]["email"]


def reload(server):
    pid = server.show(SERVICE, "MainPID")
    server.run(f"systemctl reload {SERVICE}")
    wait_until(lambda: "configuration reloaded" in server.run(f"journalctl _PID={pid}"), "it has reloaded")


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

    reload(server)

    server.run(f"sed -i s/first_factor/first_facter/ {CONFIG}")
    assert server.attempt(f"systemctl reload {SERVICE}").returncode != 0
    assert readiness(server) == 200
    assert server.attempt(f"systemctl restart {SERVICE}").returncode != 0


def test_the_tls_recipe_serves_devices_on_port_443(server):
    certify(server, "login.example.org", "chain.pem", "key.pem")
    follow(server, "tls/key.pem\n")
    server.run(f"cat >>{CONFIG}", stdin=documented("server", "base_url:"))
    server.write(DROP_IN, documented("server", "AmbientCapabilities"))
    server.run(f"systemctl daemon-reload; {ENABLE}; cp /root/ca.pem /etc/")
    done = sign_in(add_alice(server), server="https://login.example.org --ca-file /etc/ca.pem")
    assert done.returncode == 0, done.stderr


def test_the_hook_recipe_has_an_enrolment_told_and_signed(server):
    alice = add_alice(server)
    # The bed has no TPM.
    server.write(DROP_IN, "[Service]\nEnvironment=OPTIONS=--dev\n")
    server.run(f"echo '        insecure_allow_relaxed_attestation: true' >>{CONFIG}; systemctl daemon-reload; {ENABLE}")
    install_from_debian(server, "ca-certificates")
    certify(server, "app.example.org", "app.pem", "app.key")
    server.run("cp /root/ca.pem /usr/local/share/ca-certificates/own.crt; update-ca-certificates")
    app = "sleep infinity | openssl s_server -quiet -accept 443 -cert app.pem -key app.key >request"
    server.run(f"touch /root/request; systemd-run --working-directory=/root sh -c '{app}'")

    follow(server, "openssl rand")
    server.run(f"cat >>{CONFIG}", stdin=textwrap.indent(documented("server", "secret_file:"), " " * 8))
    reload(server)
    assert sign_in(alice).returncode == 0
    alice.run("devicebind enroll --verification none --attestation x509")

    head, body = wait_until(
        lambda: re.search(r"(?s)(.*?)\n\n({.*?})", server.run("cat /root/request")), "a call"
    ).groups()
    secret = server.run("cat /etc/devicebind-server/hook-secret")
    assert head.startswith("POST /device-events ") and json.loads(body)["event"] == "enrolled"
    assert f"X-Devicebind-Signature: sha256={hmac.digest(secret.encode(), body.encode(), 'sha256').hex()}" in head


def test_the_postgresql_recipe_serves_a_first_instance_its_commands_and_a_further_one(server):
    password = " a:b\\c $d'\n"
    install_from_debian(server, "postgresql")
    # The database is on this machine, which Debian's own rules would let in.
    server.run("sed -i /^host/d /etc/postgresql/*/main/pg_hba.conf")
    certify(server, "db.example.org", "db.pem", "db.key")
    server.run("cp /root/ca.pem /root/db-ca.pem")

    follow(server, "createuser", stdin=password * 2)
    follow(server, "read -rsp", stdin=password)
    server.run(f"cat >>{CONFIG}", stdin=documented("server", "dsn:"))
    server.run(ENABLE)
    alice = add_alice(server)
    assert sign_in(alice).returncode == 0
    assert (
        server.run("runuser -l postgres -c 'psql -At devicebind'", stdin="SELECT identifier FROM identities") == EMAIL
    )

    follow(server, "tar -c -f /root/instance.tar")
    server.run(
        f"{APT_GET} purge devicebind-server; rm -r /etc/devicebind-server {STATE}; {install('devicebind-server')}"
    )
    follow(server, "tar -x -f /root/instance.tar")
    assert (readiness(server), signed_in_as(alice)) == (200, EMAIL)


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

    server.run(documented("server", "tar -c -f /root/devicebind-server.tar"))
    server.run(f"devicebind-server identity delete {EMAIL} --yes")
    assert alice.attempt("devicebind whoami").returncode != 0

    server.run(documented("server", "tar -x -f /root/devicebind-server.tar"))
    assert sign_in(alice).returncode == 0
    assert signed_in_as(alice) == EMAIL
