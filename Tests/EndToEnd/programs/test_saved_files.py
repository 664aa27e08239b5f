"""Files as editors and other systems save them: each gives the clean file's result, or an error that names the cause.

Policies, keys to import and a key's certificates are held to this beside their other tests.
"""

import ipaddress
import json
import re

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.endorsed import PEM, SCOPE, maker
from support.flows import by_password, log_in
from support.forged import CHALLENGE, SERIAL, forged_android, pem
from support.programs import program, run
from support.relying_party import EMAIL, PASSWORD, configuration

BOM = "\ufeff"
WINDOWS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "a byte-order mark": lambda text: (BOM + text).encode(),
    "no last line ending": lambda text: text.rstrip("\n").encode(),
}
LAYOUTS = WINDOWS | {
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": lambda text: (BOM + text).encode("utf-16-be"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "trailing blanks": lambda text: text.replace("\n", " \t\n").encode(),
    "indentation": lambda text: re.sub("(?m)^", "  ", text).encode(),
    "a comment": lambda text: ("# Größe — 証明書\n" + text).encode(),
}
PEM_LAYOUTS = LAYOUTS | {
    "lowercase labels": lambda text: re.sub("-----.*-----", lambda label: label[0].lower(), text).encode(),
    "a comment that ends as a label does": lambda text: ("# Backend certificate\n" + text).encode(),
    "one line": lambda text: text.replace("\n", " ").encode(),
    "files joined with their marks": lambda text: text.replace("-----BEGIN", BOM + "-----BEGIN").encode(),
}
SETTINGS = """\
selfservice:
  methods:
    deviceauthn:
      config:
        insecure_allow_relaxed_attestation: true
        android_revocation_list: révoqués.json
session:
  lifespan: 1h
"""


def revoking(serial):
    return json.dumps({"entries": {serial: {"status": "REVOKED", "comment": "clé"}}}, indent=2, ensure_ascii=False)


@pytest.fixture
def judge(workspace):
    """Has `verify` judge a phone, which the clean files revoke. It gives the verdict's code, and else the words."""
    chain = pem(forged_android()).decode()
    clean = {"settings": SETTINGS, "révoqués.json": revoking(f"{SERIAL:x}"), "chain": chain}

    def judged(settings=None, revocations=None, chain=None):
        for (name, text), content in zip(clean.items(), [settings, revocations, chain], strict=True):
            (workspace / name).write_bytes(content or text.encode())
        words = ["verify", "android", "chain", "--challenge", CHALLENGE.hex(), "--config", "settings", "--dev"]
        result = run(program("devicebind-server"), *words, "--json", cwd=workspace, check=False)
        if result.returncode == 1:
            return json.loads(result.stderr)["parameters"]["reason"]
        report = json.loads(result.stdout)
        return report.get("code") if report.get("code") in (None, "revoked") else report["reason"]

    judged.chain = chain
    assert (judged(), judged(revocations=revoking("ff").encode())) == ("revoked", None)
    return judged


def test_the_configuration_reads_the_same(judge):
    layouts = LAYOUTS | {"capitals": lambda text: re.sub(r"\w+:|true", lambda word: word[0].upper(), text).encode()}
    assert {name: judge(settings=save(SETTINGS)) for name, save in layouts.items()} == dict.fromkeys(layouts, "revoked")


def test_a_configuration_that_cannot_be_read_names_its_line_and_the_cause(judge):
    for content, words in [
        (SETTINGS.encode("latin-1"), "settings:6: the line is not UTF-8"),
        (SETTINGS.encode("utf-16-le"), "the file is in UTF-16"),
        (SETTINGS.replace("  lifespan", "\tlifespan").encode(), "settings:8: the line is indented with a tab"),
        (SETTINGS.replace("  lifespan", "\xa0\xa0lifespan").encode(), "settings:8: .* invisible character U.00A0"),
        (SETTINGS.replace("session", "session\u200b").encode(), "settings:7: .* invisible character U.200B"),
        (SETTINGS.replace("session", f"log:\n{BOM}session").encode(), "settings:8: .* invisible character U.FEFF"),
        (SETTINGS.replace("1h", "1h\x1a").encode(), "settings:8: control characters"),
        (SETTINGS.replace("session", "---\n---\nsession").encode(), "settings:9: a second document"),
        (SETTINGS.replace("session", "        ios_app_ids: “A1.b”\nsession").encode(), "settings:7: .* no iOS app id"),
        (SETTINGS.replace("session", "        ios_app_ids: A1.b, A1.c\nsession").encode(), "no iOS app id"),
    ]:
        assert re.search(words, judge(settings=content) or ""), words


def test_a_revocation_list_revokes_or_names_the_cause(judge):
    text, digits = revoking(f"{SERIAL:x}"), SERIAL.to_bytes(20).lstrip(b"\0")
    for name, save in LAYOUTS.items():
        expected = "in UTF-16" if "UTF-16" in name else "not JSON" if name == "a comment" else "^revoked$"
        assert re.search(expected, judge(revocations=save(text)) or ""), name
    for serial in f" {SERIAL:x} ", f"0x{SERIAL:X}", digits.hex(":"), digits.hex(" "):
        assert judge(revocations=revoking(serial).encode()) == "revoked", serial
    assert "no serial number" in judge(revocations=revoking(f"serial={SERIAL:x}").encode())


def test_a_phones_chain_reads_the_same(judge):
    assert {judge(chain=save(judge.chain)) for save in PEM_LAYOUTS.values()} == {"revoked"}


def test_roots_and_crls_are_read_to_their_last_block(new_endorsed, server):
    endorsement, root, issuer = new_endorsed().start().client.endorsement(SCOPE), maker().root, maker().issuer
    server.trust(root, issuer, crl=root.revocation_list(1) + root.revocation_list(issuer.certificate.serial_number))
    clean = {path: path.read_text() for path in server.folder.glob("*.pem")}
    for name, save in PEM_LAYOUTS.items():
        for path, text in clean.items():
            path.write_bytes(save(text))
        assert server.refusal_to_certify(endorsement)[0] == "revoked", name

    # A word processor has made its own dashes of those in the second block.
    first, ending, second = clean[server.folder / "crl.pem"].partition("-----END X509 CRL-----")
    (server.folder / "crl.pem").write_text(first + ending + second.replace("-----", "——–"))
    words = ["certify", "--identity", "a", "--config", "server.yml", "--secrets-file", "secrets.json"]
    assert b"plain dashes" in run(program("devicebind-server"), *words, cwd=server.folder, check=False).stderr


def tls_files():
    """A key for 127.0.0.1, its chain through an intermediate, and a bundle that ends with their root."""
    root, issuer, key = maker().root, maker().issuer, ec.generate_private_key(ec.SECP256R1())
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    leaf = issuer.issue(x509.Name.from_rfc4514_string("CN=login"), key.public_key(), [(names, False)])
    private = key.private_bytes(PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    files = {"key.pem": private, "cert.pem": pem([leaf, issuer.certificate])}
    files["ca.pem"] = pem([forged_android()[-1], root.certificate])
    return {name: content.decode() for name, content in files.items()}, key


def test_tls_files_read_the_same_on_both_sides(new_server, new_device, file_daemon):
    server = new_server(configuration({f"serve.public.tls.{part}.path": f"{part}.pem" for part in ("cert", "key")}))
    (files, key), device = tls_files(), new_device(server, file_daemon)

    def save_all(save):
        for name, text in files.items():
            (server.folder / name).touch(mode=0o600)
            (server.folder / name).write_bytes(save(text))

    save_all(str.encode)
    server.start().add_identity()
    device.sign_in("--ca-file", server.folder / "ca.pem")
    for name, save in PEM_LAYOUTS.items():
        save_all(save)
        server.restart()
        assert device.attempt("whoami") is None, name

    for damaged in files["ca.pem"][:-100], files["ca.pem"].replace("-----", "——–", 4):
        (server.folder / "ca.pem").write_text(damaged)
        assert "ca.pem holds no certificate in PEM, or a damaged one" in device.attempt("whoami").words
    assert server.stop() == 0
    locked = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"secret"))
    (server.folder / "key.pem").write_bytes(locked)
    assert "encrypted" in server.refusal_to_start()


def test_the_servers_secret_files_read_the_same_or_name_the_cause(sqlite_server):
    server = sqlite_server
    clean = {server.admin_token_file: server.admin_token + "\n"}
    clean[server.secrets_file] = json.dumps(json.loads(server.secrets_file.read_text()), indent=2) + "\n"
    for name in [*WINDOWS, "blank lines", "trailing blanks", "indentation"]:
        for path, text in clean.items():
            path.write_bytes(LAYOUTS[name](text))
        assert server.restart().admin("GET", "/admin/identities").status == 200, name
    assert server.stop() == 0
    for path, text in clean.items():
        path.write_bytes(LAYOUTS["UTF-16"](text))
        assert f"{path} is in UTF-16" in server.refusal_to_start()
        path.write_text(text)


def test_what_passes_between_a_device_and_its_server_names_utf16(file_daemon, workspace):
    path = workspace / "message.json"
    path.write_bytes(LAYOUTS["UTF-16"]("{}\n"))
    assert b"is in UTF-16" in file_daemon.ctl("certify", path, check=False).stderr
    words = ["certify", path, "--identity", "a", "--secrets-file", workspace / "secrets.json"]
    assert b"is in UTF-16" in run(program("devicebind-server"), *words, check=False).stderr


def test_a_blank_at_a_secrets_end_counts_and_is_pointed_out(sqlite_server):
    def add(email, content):
        return sqlite_server.identity_command("add", email, "--password-file", "-", input=content.encode()).stderr

    assert add("bob@example.org", f"{BOM}{PASSWORD}\r\n") == b""
    assert b"ends with a blank" in add(EMAIL, f"{PASSWORD} \r\n")
    assert [log_in(sqlite_server, by_password(password=PASSWORD + end)).status for end in ("", " ")] == [400, 200]


def test_a_secret_in_another_encoding_is_not_set(file_daemon, sqlite_server):
    for content, words in [
        ("合言葉は山と川です".encode("utf-16"), b"UTF-16"),
        ("Schlüsselbund\n".encode("latin-1"), b"UTF-8"),
    ]:
        options = {"input": content, "check": False}
        for result in [
            file_daemon.ctl("passcode", "set", "--passcode-file", "-", **options),
            file_daemon.ctl("create", "key", "--pin-attempts", "3", "--pin-file", "-", **options),
            sqlite_server.identity_command("add", EMAIL, "--password-file", "-", **options),
        ]:
            assert result.returncode != 0 and words in result.stderr, result


def test_a_device_key_that_is_text_reads_the_same(new_daemon):
    daemon, text = new_daemon("file"), "5e" * 32 + "\n"
    daemon.set_credential("keystored.device-key", text.encode())
    daemon.start().client.create("key")
    for name, save in (WINDOWS | {"blank lines after it": lambda text: (text + "\n \r\n").encode()}).items():
        daemon.set_credential("keystored.device-key", save(text))
        assert daemon.restart().client.aliases() == ["key"], name
    daemon.set_credential("keystored.device-key", LAYOUTS["trailing blanks"](text))
    assert b"blanks" in daemon.restart().ctl("status", check=False).stdout
