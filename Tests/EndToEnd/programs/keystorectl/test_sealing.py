"""keystorectl seal and unseal, against a reader and a writer that follow docs/sealed-stream.md."""

import itertools
import json
import os
import random
import resource
import stat
import struct
import subprocess

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from support.programs import DEADLINE, program
from support.users import ALICE, needs_root

CHUNK = 65536


def chunk_inputs(header, index, final):
    return header[5:] + struct.pack(">I", index), header + struct.pack(">IB", index, final)


def read_sealed(data, unwrap):
    magic, version, length = struct.unpack_from(">8sBH", data)
    assert (magic, version) == (b"KSSEALED", 1)
    cipher, stream = AESGCM(unwrap(data[11 : 11 + length])), data[11 + length :]
    assert struct.unpack_from(">BI", stream) == (1, CHUNK)
    plaintext = b""
    for index in itertools.count():
        chunk = stream[13 + index * (CHUNK + 16) :][: CHUNK + 16]
        final = len(chunk) < CHUNK + 16
        nonce, associated = chunk_inputs(stream[:13], index, final)
        plaintext += cipher.decrypt(nonce, chunk, associated)
        if final:
            return plaintext


def write_sealed(plaintext, wrap, size):
    key, header = os.urandom(32), struct.pack(">BI", 1, size) + os.urandom(8)
    wrapped = wrap(key)
    data = struct.pack(">8sBH", b"KSSEALED", 1, len(wrapped)) + wrapped + header
    for index, start in enumerate(range(0, len(plaintext) + 1, size)):
        chunk = plaintext[start : start + size]
        nonce, associated = chunk_inputs(header, index, len(chunk) < size)
        data += AESGCM(key).encrypt(nonce, chunk, associated)
    return data


@pytest.fixture
def keystore(file_daemon):
    file_daemon.client.create("k", "aes256")
    return file_daemon


@pytest.mark.parametrize("algorithm", ["aes256", "p256"])
def test_an_independent_reader_opens_what_is_sealed(daemon, algorithm):
    daemon.client.create("k", algorithm, purpose="seal")
    for size in [0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK]:
        plaintext = random.Random(size).randbytes(size)
        sealed = daemon.ctl("seal", "k", "--context", "café", input=plaintext).stdout
        assert read_sealed(sealed, lambda key: daemon.client.unseal("k", key, context="café".encode())) == plaintext
        assert daemon.ctl("unseal", "k", "--context", "café", input=sealed).stdout == plaintext


@pytest.mark.parametrize(("size", "opens"), [(1023, False), (1024, True), (1 << 20, True), ((1 << 20) + 1, False)])
def test_an_independent_writers_chunk_size_is_followed_within_bounds(keystore, size, opens):
    plaintext = random.Random(size).randbytes(5000)
    sealed = write_sealed(plaintext, lambda key: keystore.client.seal("k", key), size)
    result = keystore.ctl("unseal", "k", input=sealed, check=False)
    assert (result.returncode, result.stdout) == ((0, plaintext) if opens else (1, b""))


def test_a_failure_leaves_the_old_output_and_nothing_else(keystore, tmp_path):
    sealed = keystore.ctl("seal", "k", input=bytes(3 * CHUNK)).stdout
    output = tmp_path / "output"
    output.write_bytes(b"old")
    cases = [(data, []) for data in [b"", b"some other file", sealed[:20], sealed[:-16], sealed[:-1], sealed + b"\0"]]
    for data, flags in [*cases, (sealed, ["--context", "other"])]:
        result = keystore.ctl("unseal", "k", "-o", output, "--json", *flags, input=data, check=False)
        assert result.returncode == 1
        assert json.loads(result.stderr)["error"].endswith("UnsealFailed" if flags else "DamagedInput")
        assert (list(tmp_path.iterdir()), output.read_bytes()) == ([output], b"old")


def test_a_file_is_sealed_in_place_and_comes_back_private(keystore, tmp_path):
    path = tmp_path / "notes"
    path.write_bytes(b"secret")
    keystore.ctl("seal", "k", path, "-o", path, umask=0o022)
    assert b"secret" not in path.read_bytes()
    keystore.ctl("unseal", "k", path, "-o", path, umask=0)
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"secret", 0o600)


def test_a_killed_unseal_leaves_no_file(keystore, tmp_path):
    sealed = keystore.ctl("seal", "k", input=bytes(64 * CHUNK)).stdout
    command = [program("keystorectl"), "unseal", "k", "-o", tmp_path / "output"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=keystore.environment) as process:
        # A pipe holds far less than this, so most of it is unsealed when the write returns.
        process.stdin.write(sealed[:-CHUNK])
        process.stdin.flush()
        process.kill()
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_is_an_error_and_leaves_no_file(keystore, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (CHUNK, CHUNK))

    for output in [tmp_path / "output", "/dev/full"]:
        result = keystore.ctl("seal", "k", "-o", output, input=bytes(2 * CHUNK), preexec_fn=limit, check=False)
        assert result.returncode == 1
        assert str(output).encode() in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_fifo_is_written_and_not_replaced(keystore, tmp_path):
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        keystore.ctl("seal", "k", "-o", fifo, input=b"data")
        assert keystore.ctl("unseal", "k", "-o", "/dev/stdout", input=reader.read()).stdout == b"data"
    assert fifo.is_fifo()


def test_dev_stdout_appends_to_a_redirected_file(keystore, tmp_path):
    sealed, log = keystore.ctl("seal", "k", input=b"second").stdout, tmp_path / "log"
    log.write_bytes(b"first ")
    with log.open("ab") as output:
        command = [program("keystorectl"), "unseal", "k", "-o", "/dev/stdout"]
        subprocess.run(command, input=sealed, stdout=output, env=keystore.environment, timeout=DEADLINE, check=True)
    assert log.read_bytes() == b"first second"


@needs_root
@pytest.mark.parametrize("algorithm", ["aes256", "p256"])
def test_root_seals_for_another_owner_who_alone_unseals(daemon, algorithm):
    alice = daemon.connect(ALICE)
    alice.create("box", algorithm, purpose="seal")
    sealed = daemon.ctl("seal", "box", "--owner", f"uid:{ALICE}", input=b"a token").stdout
    assert read_sealed(sealed, lambda wrapped: alice.unseal("box", wrapped)) == b"a token"
    assert daemon.ctl("unseal", "box", "--owner", f"uid:{ALICE}", input=sealed, check=False).returncode == 2
