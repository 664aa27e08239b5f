"""docs/recovery.md, typed at a terminal on one TPM and then on another."""

import contextlib
import re
import shutil

from support.chromium import browser_in
from support.gates import NEW_PASSCODE, PASSCODE
from support.programs import PROGRAMS
from support.recipes import recipe, run_recipe
from support.secret_service import Login
from support.terminal import Terminal
from support.users import needs_root

QUESTION = re.compile(rb"(\[Y/n\]|passcode:|again:|back:|of the kit:|earlier store:|to go on:) $")
CODE = re.compile(rb"(?:[0-9A-Z]{4}-){7}[0-9A-Z]{4}")


def type_recipe(login, name, passcode=PASSCODE, old_code=None, replacing=None):
    """Says yes to everything, and returns the screen."""
    login.daemon.variables |= {"HOME": str(login.home), "PATH": f"{PROGRAMS}:/usr/bin:/bin"}
    script = f"cd ~\n{recipe('recovery.md', name, replacing)}"
    with Terminal(login.daemon, "-euo", "pipefail", "-c", script, name=shutil.which("bash")) as terminal:
        answered = 0
        while terminal.read():
            if len(terminal.screen) > answered and (question := QUESTION.search(terminal.screen)):
                shown = CODE.findall(terminal.screen)
                answers = {
                    b"[Y/n]": b"",
                    b"back:": shown and shown[-1],
                    b"of the kit:": old_code,
                    b"earlier store:": old_code,
                    b"to go on:": b"reset",
                }
                terminal.type(answers.get(question[1], passcode) + b"\n")
                answered = len(terminal.screen)
        assert terminal.finish() == 0, terminal.screen
    return terminal.screen


@contextlib.contextmanager
def laptop(new_daemon):
    with contextlib.closing(Login(new_daemon("tpm").start())) as login:
        yield login.start()


def test_an_age_key_a_sealed_file_and_a_cookie_move_and_the_ssh_key_is_named(new_daemon):
    files = {"taxes.pdf": b"%PDF owed", "notes.txt": b"remember", "photos.tar": b"a picture"}
    with laptop(new_daemon) as old, laptop(new_daemon) as new, browser_in(old) as browser:
        for name, content in files.items():
            (old.home / name).write_bytes(content)
        old.ctl("create", "old-key", "--algorithm", "aes256")
        old.ctl("seal", "old-key", "photos.tar", "-o", "photos.sealed", cwd=old.home)
        screen = type_recipe(old, "prepare")
        assert b"a key such as 'old-key'" in screen
        [code] = CODE.findall(screen)
        for name in ["use", "reseal"]:
            run_recipe("recovery.md", name, env=old.environment, cwd=old.home)
        old.serve()
        assert not browser.start("/set").sends_cookie()
        assert [value[:3] for value in browser.stored_cookies()] == [b"v11"]
        assert b"Left behind: the key 'ssh/default'" in type_recipe(old, "check", old_code=code)
        ssh_key = old.ctl("public", "ssh/default", "--format", "ssh").stdout.strip()
        old.daemon.stop()
        old.daemon.tpm.power_off()

        shutil.copytree(old.home, new.home, dirs_exist_ok=True, symlinks=True, ignore=lambda *_: files)
        screen = type_recipe(new, "restore", NEW_PASSCODE, code).decode()
        assert f"Left behind: the key 'ssh/default'\r\n    {ssh_key}" in screen
        new.ctl("unseal", "files", "photos.sealed", "-o", "photos.tar", cwd=new.home)
        assert {name: (new.home / name).read_bytes() for name in files} == files
        browser.login = new.serve()
        assert browser.start().sends_cookie()
        assert len(list(new.home.glob(".local/share/keystored/*.kit"))) == 2
        assert "Go ahead?" not in type_recipe(new, "prepare").decode()


@needs_root
def test_after_a_cleared_tpm_nothing_had_to_be_exported(new_daemon):
    with laptop(new_daemon) as login:
        daemon = login.daemon
        code = daemon.client.set_passcode(PASSCODE)
        daemon.client.set_secret("token", b"kept")
        daemon.client.set_secret("db", b"the service's", owner="unit:web.service")
        daemon.kill()
        daemon.tpm.clear()
        problem = daemon.start().ctl("status", text=True, check=False).stdout
        assert "keystorectl reset" in problem and "keystorectl setup" in problem
        screen = type_recipe(login, "repair", NEW_PASSCODE, code.encode(), {"sudo ": ""})
        assert b"From set-aside-" in screen
        assert daemon.client.secret("token") == b"kept"
        assert daemon.client.secret("db", owner="unit:web.service") == b"the service's"
