"""keystorectl import, with files that openssl and ssh-keygen wrote."""

import base64
import functools
import hashlib
import json
import os
import random
import struct
import tempfile
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import padding, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from support.client import decode, refused
from support.judges import subject_public_key_info
from support.memory import found_in, writable_pages
from support.programs import run
from support.terminal import Terminal
from support.users import needs_root

PASSPHRASE = "pässword with blanks, long enough to be searched for"
LOCK = ["-passout", f"pass:{PASSPHRASE}"]
PBKDF2, SCRYPT = "2a864886f70d01050c", "2b06010401da47040b"
KINDS = {
    "p256": ["EC", "-pkeyopt", "group:P-256"],
    "p384": ["EC", "-pkeyopt", "group:P-384"],
    "rsa2048": ["RSA", "-pkeyopt", "bits:2048"],
    "rsa3072": ["RSA", "-pkeyopt", "bits:3072"],
    "rsa4096": ["RSA", "-pkeyopt", "bits:4096"],
    "ed25519": ["ED25519"],
}


def openssl(*words, given=b""):
    return run("openssl", *words, input=given).stdout


@functools.cache
def pem(algorithm):
    return openssl("genpkey", "-algorithm", *KINDS[algorithm])


def private(algorithm):
    return serialization.load_pem_private_key(pem(algorithm), None, unsafe_skip_rsa_key_validation=True)


def public(algorithm):
    return subject_public_key_info(private(algorithm).public_key())


def by_file(content, *words):
    """Runs a program that wants a path, given as `{}`. Returns what the file then holds, and the program's output."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "key"
        if content:
            path.touch(mode=0o600)
            path.write_bytes(content)
        output = run(*[path if word == "{}" else word for word in words]).stdout
        return path.read_bytes(), output


def new_openssh(*options):
    return by_file(b"", "ssh-keygen", "-a", "1", "-f", "{}", *options)[0]


def openssh(algorithm, passphrase="", cipher="aes256-ctr"):
    """The key as ssh-keygen writes it."""
    plain = private(algorithm).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    )
    return by_file(plain, "ssh-keygen", "-p", "-a", "2", "-Z", cipher, "-N", passphrase, "-f", "{}")[0]


def certificate(*options):
    return by_file(pem("p256"), "openssl", "req", "-new", "-subj", "/CN=a", "-key", "{}", *options)[1]


def armoured(label, body):
    return f"-----BEGIN {label}-----\n{base64.encodebytes(body).decode()}-----END {label}-----\n".encode()


def body_of(text):
    return base64.b64decode(b"".join(text.splitlines()[1:-1]))


def der(tag, *parts):
    body = b"".join(parts)
    return bytes([tag]) + (bytes([len(body)]) if len(body) < 128 else b"\x82" + len(body).to_bytes(2)) + body


def oid(digits):
    return der(6, bytes.fromhex(digits))


def integer(number):
    return der(2, number.to_bytes(number.bit_length() // 8 + 1))


def under_pbes2(function, costs, ciphertext=bytes(16), cipher="60864801650304012a"):
    """By default with AES-256-CBC. The salt and the IV are zeros."""
    derivation = der(0x30, oid(function), der(0x30, der(4, bytes(16)), *map(integer, costs)))
    scheme = der(0x30, derivation, der(0x30, oid(cipher), der(4, bytes(16))))
    return der(0x30, der(0x30, oid("2a864886f70d01050d"), scheme), der(4, ciphertext))


def fido():
    """A security key's file, as OpenSSH's PROTOCOL.u2f lays it out."""

    def strings(*items):
        return b"".join(struct.pack(">I", len(item)) + item for item in items)

    blob = strings(b"sk-ssh-ed25519@openssh.com", public("ed25519")[-32:], b"ssh:")
    secret = bytes(8) + blob + b"\x01" + strings(b"handle", b"", b"comment")
    secret += bytes(range(1, 1 + -len(secret) % 8))
    header = b"openssh-key-v1\0" + strings(b"none", b"none", b"") + struct.pack(">I", 1)
    text = armoured("OPENSSH PRIVATE KEY", header + strings(blob, secret))
    assert by_file(text, "ssh-keygen", "-y", "-f", "{}")[1].startswith(b"sk-ssh-ed25519@openssh.com")
    return text


@pytest.fixture
def passphrase(tmp_path):
    path = tmp_path / "passphrase"
    path.write_bytes(PASSPHRASE.encode() + b"\r\n")
    return ["--password-file", path]


def imported(daemon, content, *options):
    """The public key of what a file gives."""
    key = json.loads(daemon.ctl("import", "k", "-", "--json", *options, input=content).stdout)
    daemon.client.delete("k")
    return decode(key["publicKey"])


def refusal(daemon, content, *options, status=1):
    result = daemon.ctl("import", "k", "-", *options, input=content, check=False)
    assert (result.returncode, result.stdout, daemon.client.aliases()) == (status, b"", []), result.stderr
    assert len(result.stderr.splitlines()) == 2, result.stderr
    return result.stderr.decode()


@pytest.mark.parametrize("algorithm", KINDS)
def test_an_imported_key_signs_as_the_files_key(daemon, tmp_path, algorithm):
    path, signature = tmp_path / "key.pem", tmp_path / "signature"
    path.write_bytes(pem(algorithm))
    result = daemon.ctl("import", "k", path, "--json")
    key = json.loads(result.stdout)
    level = "software" if algorithm in {"ed25519", "rsa4096"} else daemon.levels[0]
    assert (key["algorithm"], key["origin"], key["securityLevel"]) == (algorithm, "imported", level)
    assert f"{path} still holds the key".encode() in result.stderr
    assert path.read_bytes() == pem(algorithm)
    daemon.ctl("sign", "k", path, "-o", signature)
    openssl("pkeyutl", "-verify", "-rawin", "-inkey", path, "-sigfile", signature, "-in", path)


@pytest.mark.parametrize("algorithm", KINDS)
def test_every_format_gives_the_same_key(file_daemon, passphrase, algorithm):
    def converted(*words):
        return openssl(*words, given=pem(algorithm))

    plain = [converted("pkcs8", "-topk8", "-nocrypt", "-outform", "der"), openssh(algorithm)]
    plain += [base64.encodebytes(plain[0]), converted("pkcs8", "-topk8", "-passout", "pass:")]
    locked = [converted("pkcs8", "-topk8", "-outform", form, *LOCK) for form in ["pem", "der"]]
    locked.append(openssh(algorithm, PASSPHRASE))
    if algorithm != "ed25519":
        plain += [converted("pkey", "-traditional"), converted("pkey", "-outform", "der")]
        locked.append(converted("pkey", "-traditional", "-aes128", *LOCK))
    if algorithm == "p256":
        plain += [converted("ec", "-conv_form", "compressed"), converted("ec", "-param_enc", "explicit")]
        locked += [converted("pkcs8", "-topk8", "-scrypt", *LOCK), converted("ec", "-des3", *LOCK)]
    for content in plain:
        assert imported(file_daemon, content) == public(algorithm)
    for content in locked:
        assert imported(file_daemon, content, *passphrase) == public(algorithm)


def test_every_cipher_of_openssh_opens(file_daemon, passphrase):
    ciphers = run("ssh", "-Q", "cipher").stdout.decode().split()
    assert "chacha20-poly1305@openssh.com" in ciphers
    for cipher in ciphers:
        assert imported(file_daemon, openssh("ed25519", PASSPHRASE, cipher), *passphrase) == public("ed25519"), cipher


def test_only_an_encrypted_openssh_key_needs_botan(file_daemon, passphrase, tmp_path):
    for library in Path("/usr/lib").glob("*/libbotan-*"):
        (tmp_path / library.name).touch()
    file_daemon.variables["LD_LIBRARY_PATH"] = str(tmp_path)
    assert imported(file_daemon, openssh("p256")) == public("p256")
    assert "libbotan-2-19" in refusal(file_daemon, openssh("p256", PASSPHRASE), *passphrase)


def test_a_scalar_with_leading_zeros_is_read_from_openssh(file_daemon):

    short = ec.derive_private_key(2**200 + 1, ec.SECP256R1())
    content = short.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    )
    assert imported(file_daemon, content) == subject_public_key_info(short.public_key())


def test_other_blocks_around_the_key_are_passed_over(file_daemon):
    parameters, key = openssl("ecparam", "-name", "prime256v1"), openssl("ec", given=pem("p256"))
    bundle = b"Bag Attributes\n    localKeyID: 01\n" + certificate("-x509") + parameters + key + certificate("-x509")
    result = file_daemon.ctl("import", "k", "-", input=bundle)
    assert b"certificate set" in result.stderr
    assert decode(file_daemon.client.get("k")["publicKey"]) == public("p256")


def test_files_as_editors_save_them_read_as_clean_ones(file_daemon, passphrase):
    locked = [openssl("ec", "-aes256", *LOCK, given=pem("p256")), openssh("p256", PASSPHRASE)]
    for text, options in [(pem("p256"), []), *((text, passphrase) for text in locked)]:
        for variant in [
            b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
            text.replace(b"\n", b"\r").strip(),
            b"\n\n  " + text.replace(b"\n", b" \t\n\n\xc2\xa0 "),
            text.decode().encode("utf-16"),
            b"0. The key of the web server\n" + text,
            json.dumps({"private_key": text.decode()}).encode(),
            text + text,
        ]:
            assert imported(file_daemon, variant, *options) == public("p256")


TSS2 = der(0x30, oid("6781050a0103"), der(0xA0, der(1, b"\xff")), integer(0x40000001), der(4), der(4))
WRONG_FILES = [
    (lambda: b"", "holds no private key"),
    (lambda: b"hello\n", "holds no private key"),
    (lambda: bytes(2 << 20), "too large"),
    (lambda: openssl("pkey", "-pubout", given=pem("p256")), "holds a public key"),
    (lambda: public("rsa2048"), "holds a public key"),
    (lambda: by_file(openssh("ed25519"), "ssh-keygen", "-y", "-f", "{}")[1], "holds a public key"),
    (lambda: certificate("-x509"), "holds a certificate,"),
    (lambda: certificate("-x509", "-outform", "der"), "holds a certificate,"),
    (certificate, "certificate request"),
    (lambda: openssl("pkcs12", "-export", "-nocerts", *LOCK, given=pem("p256")), "PKCS#12"),
    (lambda: b"PuTTY-User-Key-File-3: ssh-ed25519\n", "PuTTY"),
    (lambda: pem("p256") + pem("p384"), "several private keys"),
    (lambda: pem("p256")[:-40], "cut short"),
    (lambda: body_of(pem("rsa2048"))[:600], "cut short"),
    (lambda: openssl("genrsa", "1024"), "1024-bit RSA"),
    (lambda: openssl("genrsa", "-primes", "3", "2048"), "more than two primes"),
    (lambda: openssl("ecparam", "-genkey", "-name", "secp256k1"), "secp256k1"),
    (lambda: openssl("genpkey", "-algorithm", "X25519"), "X25519"),
    (lambda: new_openssh("-t", "rsa", "-b", "1024", "-N", PASSPHRASE), "1024-bit RSA"),
    (lambda: new_openssh("-t", "ecdsa", "-b", "521", "-N", PASSPHRASE), "nistp521"),
    (fido, "FIDO"),
    (lambda: openssl("genpkey", "-algorithm", "RSA-PSS", "-pkeyopt", "bits:1024"), "is RSA-PSS"),
    (lambda: openssl("genpkey", "-algorithm", "RSA", "-pkeyopt", f"rsa_keygen_pubexp:{2**32 + 15}"), "exponent"),
    (lambda: run("certtool", "--generate-privkey", "--key-type", "gost12-256").stdout, "is GOST"),
    (lambda: der(0x30, integer(0), der(0x30, oid("608648016503040312")), der(4, bytes(34))), "is ML-DSA-65"),
    (lambda: der(0x30, integer(0), der(0x30, oid("2a0304")), der(4)), "is 1.2.3.4,"),
    (
        lambda: der(0x30, integer(1), der(0x30, oid("2b656e")), der(4, der(4, bytes(32))), der(0x81, bytes(33))),
        "X25519",
    ),
    (
        lambda: b"\x30\x80" + openssl("pkcs12", "-export", "-nocerts", *LOCK, given=pem("p256"))[4:] + bytes(2),
        "PKCS#12",
    ),
    (lambda: by_file(certificate("-x509"), "openssl", "crl2pkcs7", "-nocrl", "-certfile", "{}")[1], "PKCS#7"),
    (lambda: openssl("rsa", "-outform", "msblob", given=pem("rsa2048")), "Microsoft"),
    (lambda: TSS2, "wrapped by a TPM"),
    (lambda: armoured("TSS2 PRIVATE KEY", TSS2), "wrapped by a TPM"),
    (lambda: armoured("SSH2 ENCRYPTED PRIVATE KEY", bytes.fromhex("3f6ff9eb")), "ssh.com"),
    (lambda: armoured("ENCRYPTED SIGSTORE PRIVATE KEY", b"{}"), "SIGSTORE"),
    (lambda: armoured("PGP PRIVATE KEY BLOCK", b"\x94"), "OpenPGP"),
    (lambda: bytes.fromhex("feedfeed00000002"), "Java keystore"),
    (lambda: b"AGE-SECRET-KEY-1QQQQ\n", "age identity"),
    (lambda: b'{"kty": "OKP", "crv": "Ed25519"}', "JSON Web Key"),
    (lambda: under_pbes2("2a0304", [1]), "key derivation that this OpenSSL lacks"),
]


def test_a_file_that_gives_no_key_is_named_for_what_it_is(file_daemon):
    for make, cause in WRONG_FILES:
        assert cause in refusal(file_daemon, make())


def test_pkcs8_of_an_unknown_version_is_not_left_to_openssl(file_daemon):
    parameters = der(0x30, integer(23), integer(11), integer(4))
    dsa = der(0x30, integer(2), der(0x30, oid("2a8648ce380401"), parameters), der(4, integer(3)))
    assert "damaged" in refusal(file_daemon, dsa)


def test_a_retired_cipher_opens_and_a_missing_one_is_not_taken_for_a_wrong_passphrase(
    file_daemon, passphrase, tmp_path
):
    legacy = ["-provider", "legacy", "-provider", "default", *LOCK]
    forms = [["pkcs8", "-topk8", "-v1", "PBE-MD5-DES"], ["pkcs8", "-topk8", "-v1", "PBE-SHA1-RC2-40"], ["ec", "-des"]]
    files = [openssl(*words, *legacy, given=pem("p256")) for words in forms]
    for content in files:
        assert imported(file_daemon, content, *passphrase) == public("p256")
    file_daemon.variables["OPENSSL_MODULES"] = str(tmp_path)
    for content in [*files, under_pbes2(SCRYPT, [2, 1, 1], cipher="2a0304")]:
        assert "this OpenSSL lacks" in refusal(file_daemon, content, *passphrase)


def test_scrypt_may_take_more_memory_than_openssl_allows_it(file_daemon, passphrase):
    key = hashlib.scrypt(PASSPHRASE.encode(), salt=bytes(16), n=1 << 15, r=8, p=1, maxmem=1 << 26, dklen=32)
    padder = padding.PKCS7(128).padder()
    padded = padder.update(body_of(pem("p256"))) + padder.finalize()
    ciphertext = Cipher(algorithms.AES(key), modes.CBC(bytes(16))).encryptor().update(padded)
    assert imported(file_daemon, under_pbes2(SCRYPT, [1 << 15, 8, 1], ciphertext), *passphrase) == public("p256")


def test_a_cost_past_its_limit_is_refused_before_a_passphrase_is_asked_for(file_daemon):
    def under_pbes1(scheme):
        return lambda rounds: der(0x30, der(0x30, oid(scheme), der(0x30, der(4, bytes(8)), integer(rounds))), der(4))

    def under_bcrypt(rounds):
        body = body_of(openssh("ed25519", PASSPHRASE))
        place = body.index(b"bcrypt") + len(b"bcrypt") + 4 + 4 + 16
        return armoured("OPENSSH PRIVATE KEY", body[:place] + rounds.to_bytes(4) + body[place + 4 :])

    for make, most, more in [
        (lambda rounds: under_pbes2(PBKDF2, [rounds]), 10_000_000, 10_000_001),
        (under_pbes1("2a864886f70d010503"), 10_000_000, 10_000_001),
        (under_pbes1("2a864886f70d010c0103"), 10_000_000, 1 << 62),
        (lambda n: under_pbes2(SCRYPT, [n, 8, 1]), 1 << 20, 1 << 21),
        (lambda r: under_pbes2(SCRYPT, [1 << 20, r, 1]), 8, 1 << 62),
        (lambda p: under_pbes2(SCRYPT, [1 << 14, 8, p]), 64, 65),
        (under_bcrypt, 10_000, 10_001),
    ]:
        assert "--password-file" in refusal(file_daemon, make(most), status=2)
        assert "the limit is" in refusal(file_daemon, make(more))


def test_version_2_of_pkcs8_must_state_its_own_public_key(file_daemon):
    def version_2(algorithm, *rest):
        first = body_of(pem(algorithm))
        return der(0x30, integer(1), first[first.index(integer(0)) + 3 :], *rest)

    edwards, point = b"\0" + public("ed25519")[-32:], b"\0" + public("p256")[-65:]
    for algorithm, *rest in [
        ("ed25519", der(0x81, edwards)),
        ("ed25519", der(0xA1, der(3, edwards))),
        ("ed25519", der(0xA0), der(0x81, edwards)),
        ("p256", der(0x81, point)),
    ]:
        assert imported(file_daemon, version_2(algorithm, *rest)) == public(algorithm)
    mixed = version_2(
        "ed25519", der(0x81, b"\0" + ed25519.Ed25519PrivateKey.generate().public_key().public_bytes_raw())
    )
    assert "damaged" in refusal(file_daemon, mixed)
    with refused("InvalidParameter", parameter="privateKey"):
        file_daemon.client.call("ImportKey", alias="k", privateKey=mixed)
    key = file_daemon.client.call("ImportKey", alias="k", privateKey=version_2("ed25519", der(0x81, edwards)))["key"]
    assert decode(key["publicKey"]) == public("ed25519")


def test_a_passphrase_is_needed_only_for_an_encrypted_key(file_daemon, tmp_path):
    wrong = tmp_path / "wrong"
    assert imported(file_daemon, pem("p256"), "--password-file", wrong) == public("p256")
    wrong.write_text("wrong")
    traditional, pkcs8 = (openssl(word, "-aes256", *LOCK, given=pem("p256")) for word in ["ec", "pkey"])
    scrypt = openssl("pkcs8", "-topk8", "-scrypt", *LOCK, given=pem("p256"))
    for content in [traditional, pkcs8, scrypt, openssh("p256", PASSPHRASE)]:
        assert "--password-file" in refusal(file_daemon, content, status=2)
        assert "passphrase does not open" in refusal(file_daemon, content, "--password-file", wrong, status=3)
    assert "both" in refusal(file_daemon, pkcs8, "--password-file", "-", status=2)


@pytest.mark.parametrize("algorithm", ["p256", "ed25519"])
def test_a_damaged_file_gives_the_right_key_or_an_error(file_daemon, algorithm):
    chance, refusals = random.Random(8), 0
    forms = [("OPENSSH PRIVATE KEY", openssh(algorithm))] + [("PRIVATE KEY", pem(algorithm))] * (algorithm == "p256")
    for label, text in forms:
        for _ in range(30):
            body = bytearray(body_of(text))
            body[chance.randrange(len(body))] ^= 1 << chance.randrange(8)
            result = file_daemon.ctl("import", "k", "-", "--json", input=armoured(label, body), check=False)
            if result.returncode == 0:
                assert decode(json.loads(result.stdout)["publicKey"]) == public(algorithm)
                file_daemon.client.delete("k")
            else:
                assert result.returncode == 1 and json.loads(result.stderr)["error"].startswith("io.keystored.Command.")
                refusals += 1
    assert refusals >= 10


def test_an_imported_key_takes_a_policy(daemon, tmp_path):
    pin = tmp_path / "pin"
    pin.write_text("493817")
    options = ["--level", "software", "--max-uses", "1", "--pin-attempts", "3", "--pin-file", pin]
    daemon.ctl("import", "k", "-", *options, input=pem("p256"))
    assert daemon.client.get("k")["securityLevel"] == "software"
    assert daemon.ctl("sign", "k", input=b"m", check=False).returncode == 2
    assert [daemon.ctl("sign", "k", "--pin-file", pin, input=b"m", check=False).returncode for _ in "12"] == [0, 3]
    assert daemon.ctl("import", "k", "-", input=pem("p384"), check=False).returncode == 1
    assert daemon.client.get("k")["algorithm"] == "p256"


@needs_root
@pytest.mark.parametrize("form", ["openssh", "pkey", "ec"])
@pytest.mark.no_sanitizer
def test_a_typed_passphrase_is_neither_shown_nor_kept(file_daemon, tmp_path, form):
    path = tmp_path / "key"
    path.write_bytes(
        openssh("p256", PASSPHRASE) if form == "openssh" else openssl(form, "-aes256", *LOCK, given=pem("p256"))
    )
    with Terminal(file_daemon, "import", "k", str(path), "--pin-attempts", "3") as terminal:
        terminal.answer(b"Passphrase of", PASSPHRASE.encode() + b"\n")
        terminal.expect(b"New PIN")
        secrets = {"passphrase": PASSPHRASE.encode(), "path": os.fsencode(path)}
        assert found_in(writable_pages(terminal.pid), secrets) == {"path"}
        terminal.type(b"493817\n")
        terminal.answer(b"again", b"493817\n")
        assert terminal.finish() == 0
        assert b"with blanks" not in terminal.screen
    assert decode(file_daemon.client.get("k")["publicKey"]) == public("p256")
