"""The recipes of docs/pkcs11.md for TLS clients and for nginx."""

import contextlib
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from support.authority import Authority
from support.cgroups import CLONE_NEWCGROUP, new_machine, unshare
from support.client import refused
from support.programs import DEADLINE, unpacked, wait_until
from support.recipes import recipe
from support.registered import Registered
from support.tls_site import Site
from support.users import needs_root

pytestmark = [needs_root, pytest.mark.no_sanitizer]

NOBODY = 65534


@pytest.fixture(params=["p256", "rsa2048"])
def tools(request, workspace, daemon):
    """Its home has alice's certificate in client.pem, and the token has her key."""
    made = Registered(workspace / "tools", daemon)
    daemon.client.create("pkcs11/another")
    made.recipe("request", {"p256": request.param})
    return made


@pytest.fixture
def site(tools):
    with contextlib.closing(Site(tools.home)) as made:
        (tools.home / "client.pem").write_bytes(made.authority.answer(tools.home / "client.csr", "alice"))
        yield made


def test_curl_and_s_client_authenticate_with_tls_1_3(tools, site):
    trust = dict.fromkeys(["CURL_CA_BUNDLE", "SSL_CERT_FILE"], str(site.trust))
    for name, replacing in [
        ("curl", {"https://example.org": f"--ipv4 https://localhost:{site.port}"}),
        ("s_client", {"example.org:443": f"127.0.0.1:{site.port}"}),
    ]:
        assert tools.recipe(name, replacing, trust, input="GET /\n").stdout.endswith("alice TLSv1.3")


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("kind", ["p256", "rsa2048"])
def test_nginx_serves_from_forked_workers_across_a_restart_of_the_daemon(workspace, new_daemon, backend, kind):
    with new_machine(lambda _: new_daemon(backend)) as machine:
        daemon = machine.start().daemon
        tools, authority = Registered(workspace / "tools", daemon), Authority()
        home, service = tools.home, machine.top / "system.slice/nginx.service"
        reload = f"kill -HUP {daemon.process.pid}"
        replacing = {"/etc/keystored/policies": daemon.policies, "systemctl reload keystored": reload, "p256": kind}
        tools.recipe("nginx-key", replacing)
        (home / "web.pem").write_bytes(authority.answer(home / "web.csr", "example.org"))
        unit = "unit:nginx.service"
        wait_until(lambda: machine.connect(service, uid=NOBODY).status()["owner"] == unit, "the policy is read")
        with refused("KeyNotFound"):
            daemon.connect(NOBODY).sign("pkcs11/web", b"the workers' user, outside the service")

        with socket.create_server(("127.0.0.1", 0)) as reserved:
            port = reserved.getsockname()[1]
        folders = "".join(
            f"{use}_temp_path {home}/{use};" for use in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        )
        replacing = {
            "listen 443 ssl;": f"listen 127.0.0.1:{port} ssl reuseport; return 200 $pid;",
            "/etc/nginx": home,
            "http {": f"http {{ access_log off; {folders}",
        }
        (home / "nginx.conf").write_text(
            f"daemon off; user nobody nogroup; worker_processes 2; pid {home}/pid; error_log stderr; events {{}}\n"
            + recipe("pkcs11.md", "nginx", replacing)
        )

        def enter():
            tools.enter()
            (service / "cgroup.procs").write_text("0")
            unshare(CLONE_NEWCGROUP)

        def serving_process(version):
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_verify_locations(cadata=authority.pem)
            context.minimum_version = context.maximum_version = version
            plain = socket.create_connection(("127.0.0.1", port), DEADLINE)
            with context.wrap_socket(plain, server_hostname="example.org") as connection:
                connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
                return int(connection.makefile("rb").read().rpartition(b"\n")[2])

        def hear_from_both_workers(version):
            workers = set()
            wait_until(lambda: workers.add(serving_process(version)) or len(workers) == 2, "both workers serve")
            assert {Path(f"/proc/{pid}").stat().st_uid for pid in workers} == {NOBODY}

        command = [unpacked("usr/sbin/nginx"), "-e", "stderr", "-p", home, "-c", home / "nginx.conf"]
        (home / "openssl.cnf").write_text(recipe("pkcs11.md", "nginx-openssl"))
        environment = daemon.environment | {"OPENSSL_CONF": str(home / "openssl.cnf")}
        nginx = subprocess.Popen(command, env=environment, preexec_fn=enter)  # noqa: PLW1509
        try:
            wait_until(lambda: nginx.poll() is not None or answers(port), "nginx listens")
            hear_from_both_workers(ssl.TLSVersion.TLSv1_2)
            hear_from_both_workers(ssl.TLSVersion.TLSv1_3)
            daemon.stop()
            daemon.start(preexec_fn=machine.enter)
            hear_from_both_workers(ssl.TLSVersion.TLSv1_3)
        finally:
            nginx.terminate()
            assert nginx.wait(DEADLINE) == 0
