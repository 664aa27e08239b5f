"""What is left in the memory of `devicebind` when its work is done."""

import secrets
import subprocess

import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from support.client import decode
from support.devicebind import REFUSED, SUBMIT_SETTINGS
from support.memory import found_in, writable_pages
from support.programs import end_process, wait_until
from support.users import needs_root

pytestmark = [needs_root, pytest.mark.no_sanitizer]


def long_pin():
    return "".join(secrets.choice("0123456789") for _ in range(48))


def memory_at_exit(device, *command, status=0, **given):
    """strace turns the last system call into a stop. The scan must find a secret planted in the environment."""
    trace, planted = device.folder / "trace", secrets.token_urlsafe(36)
    trace.write_text("")
    tracer = ["strace", "-Dq", "-o", trace, "-e", "trace=exit_group", "-e", "inject=exit_group:error=EPERM:signal=STOP"]
    process = subprocess.Popen(
        [*tracer, *device.command_line(*command, **given)],
        env=device.environment | {"PLANTED": planted},
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        wait_until(lambda: "stopped by SIGSTOP" in trace.read_text() or process.poll() is not None, "the command ends")
        assert f"exit_group({status})" in trace.read_text()
        memory = list(writable_pages(process.pid))
    finally:
        end_process(process)
    assert found_in(memory, {"planted": planted.encode()}) == {"planted"}
    return memory


def holds_private_key(memory, public):
    """Only the public half ever leaves the process, so every aligned run of random-looking bytes is tried."""
    runs = {part[at : at + 32] for part in memory for at in range(0, len(part) - 31, 8)}
    keys = (X25519PrivateKey.from_private_bytes(run) for run in runs if len(set(run)) > 20)
    return any(key.public_key().public_bytes_raw() == public for key in keys)


def test_the_search_finds_a_planted_private_key():
    key = X25519PrivateKey.generate()
    memory = [secrets.token_bytes(808) + key.private_bytes_raw()]
    assert holds_private_key(memory, key.public_key().public_bytes_raw())


def test_no_pin_key_secret_password_or_token_outlasts_a_command(new_device, site):
    device, password = new_device(site), secrets.token_urlsafe(36)
    first, second, third, wrong = (long_pin() for _ in range(4))
    known = {"password": password.encode()}
    site.server.add_identity("bob@example.org", password)

    def learn(pin):
        key, secret = device.open_secret(pin)
        name = f"PIN {len(known)}"
        known.update({name: pin.encode(), f"key of {name}": key, f"secret of {name}": secret})
        known[f"inner layer of {name}"] = device.inner_layer()

    def assert_clean(*command, sets=None, **options):
        with site.proxy.recording() as requests:
            memory = memory_at_exit(device, *command, **options)
        if sets:
            learn(sets)
        known[f"token after {command}"] = device.token.encode()
        assert found_in(memory, known) == set(), command
        for body in (request.json for request in requests if request.route == SUBMIT_SETTINGS):
            if fields := body.get("rotate_secret") or body.get("deviceauthn_register"):
                assert not holds_private_key(memory, decode(fields["transport_public_key"])), command

    assert_clean("--server", site.url, "signin", "bob@example.org", password=password)
    assert_clean("enroll", pin=first, sets=first)
    assert_clean("login", pin=first)
    assert_clean("step-up", pin=wrong, sets=wrong, status=REFUSED)
    assert_clean("change-pin", pin=first, new_pin=second, sets=second)
    assert_clean("signin", "bob@example.org", password=password)
    assert_clean("rotate", new_pin=third, sets=third)
    assert_clean("step-up", pin=third)
    known["new password"] = secrets.token_urlsafe(36).encode()
    assert_clean("change-password", password=password, new_password=known["new password"])
