"""Whole programs with a key in the keystore, against the same with a key file."""

import base64
import os
import socket
import ssl
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_der_public_key,
)

from support.authority import Authority
from support.daemon import Daemon
from support.programs import DEADLINE, program, run, unpacked, wait_until
from support.recipes import recipe

from .bed import Bed
from .figures import Figure, Row, interleave

HOST: str = "example.org"
CLIENTS: int = 4


@dataclass(frozen=True)
class Site:
    port: int
    pids: list[int]
    """Those that work for a handshake."""

    @property
    def processor_seconds(self) -> float:
        ticks: int = 0
        for pid in self.pids:
            ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))
        return ticks / os.sysconf("SC_CLK_TCK")


def _key_file(bed: Bed) -> tuple[ec.EllipticCurvePrivateKey, Path]:
    key: ec.EllipticCurvePrivateKey = ec.generate_private_key(ec.SECP256R1())
    path: Path = bed.path("key")
    path.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return key, path


def _shake_hands(port: int, authority: str, until: float) -> int:
    context: ssl.SSLContext = ssl.create_default_context(cadata=authority)
    context.verify_flags = ssl.VERIFY_DEFAULT
    # A costlier key exchange would hide the signature's cost.
    context.set_ecdh_curve("prime256v1")
    count: int = 0
    while count == 0 or time.monotonic() < until:
        with context.wrap_socket(socket.create_connection(("127.0.0.1", port), DEADLINE), server_hostname=HOST):
            count += 1
    return count


def _serve(bed: Bed, certificate: bytes, key: str, environment: dict[str, str]) -> Site:
    home: Path = bed.path("nginx")
    home.mkdir()
    (home / "web.pem").write_bytes(certificate)
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port: int = reserved.getsockname()[1]
    folders: str = "".join(
        f"{use}_temp_path {home}/{use};" for use in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    )
    (home / "nginx.conf").write_text(
        f"daemon off; user root; worker_processes 2; pid {home}/pid; error_log stderr; events {{}}\n"
        + ("ssl_engine pkcs11;\n" if key.startswith("engine:") else "")
        + f"http {{ access_log off; {folders} server {{ listen 127.0.0.1:{port} ssl reuseport; ssl_protocols TLSv1.3;"
        + " ssl_ecdh_curve prime256v1;"
        + f' ssl_certificate {home}/web.pem; ssl_certificate_key "{key}"; }} }}\n'
    )
    nginx: subprocess.Popen[bytes] = subprocess.Popen(
        [unpacked("usr/sbin/nginx"), "-e", "stderr", "-p", home, "-c", home / "nginx.conf"], env=environment
    )
    # A kill would leave its workers behind.
    bed.cleanup.callback(nginx.wait, DEADLINE)
    bed.cleanup.callback(nginx.terminate)

    def workers() -> list[int]:
        return [*map(int, run("ps", "--ppid", nginx.pid, "-o", "pid=", check=False).stdout.split())]

    wait_until(lambda: len(workers()) == 2, "nginx has its workers")
    return Site(port, workers())


def nginx(bed: Bed) -> list[Row]:
    daemon: Daemon = bed.daemon().start()
    authority: Authority = Authority()
    ours = load_der_public_key(base64.b64decode(daemon.client.create("pkcs11/web")["publicKey"]))
    theirs, key_file = _key_file(bed)
    settings: Path = bed.path("openssl.cnf")
    module: str = f"[pkcs11]\nMODULE_PATH = {program('libkeystored-pkcs11.so')}"
    settings.write_text(recipe("pkcs11.md", "nginx-openssl", {"[pkcs11]": module}))
    environment: dict[str, str] = daemon.environment | {"OPENSSL_CONF": str(settings)}
    token: Site = _serve(
        bed,
        authority.issue(ours, HOST).public_bytes(Encoding.PEM),
        "engine:pkcs11:pkcs11:token=keystored;object=web",
        environment,
    )
    token.pids.append(daemon.process.pid)
    certificate: bytes = authority.issue(theirs.public_key(), HOST).public_bytes(Encoding.PEM)
    file: Site = _serve(bed, certificate, str(key_file), daemon.environment)
    pool: ProcessPoolExecutor = bed.cleanup.enter_context(ProcessPoolExecutor(CLIENTS))

    def turn(site: Site) -> tuple[float, float]:
        began, spent = time.monotonic(), site.processor_seconds
        count: int = sum(pool.map(partial(_shake_hands, site.port, authority.pem), [began + 2 * bed.seconds] * CLIENTS))
        return count / (time.monotonic() - began), max(site.processor_seconds - spent, 0.01) / count * 1e6

    turn(token)
    turn(file)
    results = interleave(bed.rounds, {"keystored": partial(turn, token), "a key file": partial(turn, file)})
    rates: list[Figure] = [Figure(name, [rate for rate, _ in each], "/s") for name, each in results.items()]
    costs: list[Figure] = [Figure(name, [cost for _, cost in each], "µs") for name, each in results.items()]
    return [
        Row("nginx's full TLS handshakes", rates[0], rates[1], at_least=0.8, headline="nginx has its key in the token"),
        Row("Processor time of nginx and the daemon for one", costs[0], costs[1]),
    ]


def signing_command(bed: Bed) -> list[Row]:
    daemon: Daemon = bed.daemon().start()
    public_key, document, signature = bed.path("public"), bed.path("document"), bed.path("signature")
    public_key.write_bytes(base64.b64decode(daemon.client.create("key")["publicKey"]))
    document.write_bytes(os.urandom(10_000))
    ours: list[str | Path] = [program("keystorectl"), "sign", "key", document]
    signature.write_bytes(run(*ours, env=daemon.environment).stdout)
    run("openssl", "dgst", "-sha256", "-keyform", "DER", "-verify", public_key, "-signature", signature, document)

    def milliseconds(words: list[str | Path]) -> float:
        began: float = time.monotonic()
        for _ in range(times := bed.size(100)):
            subprocess.run(words, env=daemon.environment, stdout=subprocess.DEVNULL, check=True)
        return (time.monotonic() - began) / times * 1000

    theirs: list[str | Path] = ["openssl", "dgst", "-sha256", "-sign", _key_file(bed)[1], document]
    results: dict[str, list[float]] = interleave(
        bed.rounds,
        {
            "keystored": partial(milliseconds, ours),
            "`openssl dgst -sign`": partial(milliseconds, theirs),
            "starting": partial(milliseconds, [ours[0], "--version"]),
        },
    )
    keystored, openssl, starting = (Figure(name, values, "ms") for name, values in results.items())
    return [
        Row("`keystorectl sign`, the whole process", keystored, openssl, at_most=1),
        Row("`keystorectl --version`", starting, openssl),
    ]
