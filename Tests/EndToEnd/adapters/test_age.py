"""age-plugin-keystored, under Debian's age and under age 1.3, which has its own code for our stanza."""

import shutil
import signal

import pytest

from support.gates import BY_PASSCODE, BY_PRESENCE, PASSCODE, PIN, WHEN_UNLOCKED
from support.programs import CHECKOUT, PROGRAMS, program, run
from support.recipes import run_recipe
from support.terminal import Terminal

TEXT = b"attack at dawn\n"
NEW_AGE = CHECKOUT / ".build/age/bin/age"


class Age:
    def __init__(self, path, daemon):
        self.path, self.daemon = path, daemon
        self.environment = daemon.environment | {"PATH": str(PROGRAMS)}

    def run(self, *words, **options):
        options.setdefault("env", self.environment)
        return run(self.path, *words, start_new_session=True, **options)

    def make(self, name="notes", **options):
        self.daemon.client.create(f"age/{name}", purpose="agree", **options)
        return self.public(name)

    def public(self, name="notes", form="age-plugin"):
        return self.daemon.ctl("public", f"age/{name}", "--format", form, text=True).stdout.strip()

    def identity(self, name="notes"):
        path = self.daemon.folder / f"{name}.id"
        self.daemon.ctl("public", f"age/{name}", "--format", "age-identity", "-o", path)
        return path

    def encrypt(self, *recipients):
        """Where no daemon is."""
        words = [word for each in recipients for word in ["-r", each]]
        return self.run(*words, input=TEXT, env=self.environment | {"KEYSTORED_SOCKET": "/nowhere"}).stdout

    def decrypt(self, data, *words):
        return self.run("-d", *(words or ["-j", "keystored"]), input=data).stdout

    def refusal(self, data, *words):
        result = self.run("-d", *(words or ["-j", "keystored"]), input=data, check=False)
        assert (result.returncode, result.stdout) == (1, b"")
        return result.stderr.decode()

    def on_terminal(self, data):
        (self.daemon.folder / "file.age").write_bytes(data)
        self.daemon.variables["PATH"] = str(PROGRAMS)
        return Terminal(self.daemon, "-d", "-j", "keystored", str(self.daemon.folder / "file.age"), name=self.path)


@pytest.fixture
def new_age():
    if not NEW_AGE.exists():
        pytest.skip("age 1.3 is missing. `scripts/setup test` installs it with micromamba")
    return NEW_AGE


@pytest.fixture(params=["Debian's", "1.3"])
def age_path(request):
    return request.getfixturevalue("new_age") if request.param == "1.3" else shutil.which("age")


@pytest.fixture
def age(age_path, file_daemon):
    return Age(age_path, file_daemon)


def test_a_file_opens_with_its_identity_or_with_any_key(age_path, daemon):
    age = Age(age_path, daemon)
    age.make("other")
    stranger = run("age-keygen", text=True).stdout.split()[-2]
    data = age.encrypt(stranger, age.make())
    assert b"-> p256tag " in data
    assert age.decrypt(data) == age.decrypt(data, "-i", age.identity()) == TEXT
    assert "no identity matched" in age.refusal(data, "-i", age.identity("other"))
    assert age.decrypt(age.run("-e", "-i", age.identity(), input=TEXT).stdout) == TEXT


def test_age_1_3_encrypts_with_no_plugin_and_debians_age_decrypts_that(new_age, file_daemon):
    old = Age(shutil.which("age"), file_daemon)
    old.make()
    recipient = old.public(form="age")
    assert recipient.startswith("age1tag1")
    assert old.decrypt(run(new_age, "-r", recipient, input=TEXT, env={"PATH": "/nowhere"}).stdout) == TEXT


def test_a_foreign_file_costs_no_prompt_and_no_tpm_command(age_path, tpm_daemon):
    age = Age(age_path, tpm_daemon)
    data = age.encrypt(age.make("gone"))
    tpm_daemon.client.delete("age/gone")
    age.make(policy=BY_PRESENCE)
    age.make("free")
    before = tpm_daemon.client.events()
    rule = tpm_daemon.relay.intercept(None, tpm_daemon.relay.forward, times=None)
    assert "no identity matched" in age.refusal(data)
    assert (rule.hits, tpm_daemon.client.events()) == (0, before)


def test_each_refusal_comes_in_its_own_words(age):
    daemon = age.daemon
    data, identity = age.encrypt(age.make(policy=WHEN_UNLOCKED)), age.identity()
    reasons = {"needs approval by presence": age.refusal(age.encrypt(age.make("asks", policy=BY_PRESENCE)))}
    pinned = age.encrypt(age.make("pinned", policy={"pinAttempts": 3}, pin=PIN))
    reasons["needs its PIN"] = age.refusal(pinned)
    lines = data.split(b"\n")
    reasons["header is damaged"] = age.refusal(b"\n".join([*lines[:2], b"A" * 43, *lines[3:]]))
    reasons["malformed p256tag"] = age.refusal(b"\n".join([lines[0], lines[1] + b" extra", *lines[2:]]))
    daemon.client.lock()
    reasons["keystore is locked"] = age.refusal(data)
    daemon.client.delete("age/notes")
    reasons["no sound key under age/"] = age.refusal(data, "-i", identity)
    assert daemon.client.get("age/pinned")["pinAttemptsLeft"] == 3
    daemon.stop(signal.SIGTERM)
    reasons["Cannot reach keystored"] = age.refusal(data)
    assert [words for words, said in reasons.items() if words not in said or "no identity matched" in said] == []


def test_age_asks_for_the_pin_and_the_plugin_for_the_passcode(age):
    age.daemon.client.set_passcode(PASSCODE)
    data = age.encrypt(age.make(policy={"pinAttempts": 3} | BY_PASSCODE, pin=PIN))
    with age.on_terminal(data) as terminal:
        terminal.answer(b"PIN of the key 'age/notes'", b"0000\n")
        assert terminal.finish() == 1 and b"Wrong PIN. Attempts left: 2" in terminal.screen
    with age.on_terminal(data) as terminal:
        terminal.answer(b"PIN of the key 'age/notes'", PIN + b"\n")
        terminal.answer(b"Passcode: ", PASSCODE + b"\n")
        assert terminal.finish() == 0 and TEXT.strip() in terminal.screen


def test_no_recipient_is_given_for_a_key_that_could_not_decrypt(file_daemon):
    file_daemon.client.create("age/signs")
    file_daemon.client.create("elsewhere", purpose="agree")
    for alias in ["age/signs", "elsewhere"]:
        result = file_daemon.ctl("public", alias, "--format", "age", check=False, text=True)
        assert (result.returncode, result.stdout, "--purpose agree" in result.stderr) == (1, "", True)


def test_the_plugin_passes_over_unknown_commands_and_refuses_bad_input(file_daemon):
    def converse(mode, text):
        plugin = program("age-plugin-keystored")
        return run(plugin, f"--age-plugin={mode}", input=text, env=file_daemon.environment, check=False)

    greased = converse("identity-v1", b"-> grease a b\nAAAA\n-> recipient-stanza 0 X25519 a\n\n-> done\n\n")
    assert (greased.returncode, greased.stdout) == (0, b"-> done\n\n")
    bad = converse(
        "recipient-v1", b"-> add-recipient age1keystored1qqqq\n\n-> wrap-file-key\nAAAA\n-> done\n\n-> ok\n\n"
    )
    assert bad.stdout.startswith(b"-> error recipient 0\n") and b"recipient-stanza" not in bad.stdout
    assert b"over 4 MiB" in converse("identity-v1", b"-> grease\n\n" * 400_000).stderr
    assert converse("identity-v2", b"").returncode == 2


def test_the_recipes_file_opens_with_either_key(tpm_daemon, workspace):
    (workspace / "notes.txt").write_bytes(TEXT)
    assert run_recipe("age.md", "encrypt", env=tpm_daemon.environment, cwd=workspace).stdout.endswith(TEXT)
    run_recipe("age.md", "spare", env=tpm_daemon.environment, cwd=workspace)
    assert run("age", "-d", "-i", "spare.key", "notes.age", cwd=workspace).stdout == TEXT
