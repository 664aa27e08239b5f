"""`keystorectl setup` and a day's work after it, with real units, X, dunst, pinentry, git and sshd."""

import json
import re

import pytest

from beds.accounts import Account
from beds.host import wait_until

PASSCODE = "open sesame"
HOST = "forge.example.org"
# dunst has no buttons. It offers a notification's actions in a menu, from which grep picks.
DUNSTRC = """
[global]
dmenu = /usr/bin/grep -m 1 ^.Allow
[record]
summary = *
script = ~/record
"""
RECORD = '#!/bin/sh\necho "$2" $3 >>~/notified\n'
FETCHES = "for n in $(seq 10); do git -C clone$n fetch -q & pids+=($!); done; for pid in ${pids[@]}; do wait $pid; done"


@pytest.fixture(scope="module")
def machine(workstation):
    return workstation


class Seat:
    """A user at an X display, on a desktop that starts no user units."""

    def __init__(self, account: Account):
        self.user = account
        self.display = f":{account.uid}"
        account.start_manager()
        account.run(f"systemd-run -q --user Xvfb {self.display} -nolisten tcp -noreset")
        account.options.append(f"--setenv=DISPLAY={self.display}")
        wait_until(lambda: account.attempt("xdotool getmouselocation").returncode == 0, "the display is up")
        account.run("mkdir -p .config/dunst; cat >.config/dunst/dunstrc", stdin=DUNSTRC)
        account.run("cat >record; chmod +x record; touch notified", stdin=RECORD)

    def notified(self, title: str) -> list[str]:
        return [line for line in self.user.run("cat notified").splitlines() if line.startswith(title)]

    def start(self, script: str) -> None:
        """Runs a script as a terminal would, until `finish`."""
        self.user.run("cat >job; rm -f status", stdin=script)
        self.user.run("systemd-run -q --user --same-dir bash -c 'bash -e job >log 2>&1; echo $$? >status'")

    def finish(self) -> None:
        status = wait_until(lambda: self.user.run("cat status || true"), "the job has ended")
        assert status == "0", self.user.run("cat log; journalctl --user -n 30 || true")

    def click_allow(self, number: int) -> str:
        prompts = wait_until(lambda: self.notified("Allow")[number - 1 :], "a prompt shows")
        self.user.run("dunstctl context")
        return prompts[0]

    def checks(self) -> dict[str, str]:
        report = json.loads(self.user.attempt("keystorectl doctor --json").stdout)
        return {check["name"]: check["result"] for check in report["checks"]}


def wait_for_prompter(seat: Seat) -> None:
    wait_until(lambda: "prompter" not in seat.checks(), "the prompter watches")


def test_after_setup_a_signed_push_takes_one_click_and_ten_fetches_one_more(machine, alice, bob):
    seat = Seat(alice)
    alice.run("git config --global user.name Alice; git config --global user.email alice@example.org")
    assert seat.checks()["prompter"] == "note"
    with machine.terminal("keystorectl setup; echo status $?", *alice.options) as terminal:
        for step in range(7):
            terminal.expect("Go ahead? [Y/n] ")
            terminal.type("")
            if step == 0:
                terminal.answer("New passcode:", PASSCODE)
                terminal.answer("again:", PASSCODE)
                code = re.search(r"(\w{4}-){7}\w{4}", terminal.expect("code back:"))[0]
                terminal.type(code)
        terminal.expect("or to your git host:\r")
        terminal.expect("\n")
        login_key = terminal.expect("\r")
        terminal.expect("status 0")
    wait_for_prompter(seat)
    assert (seat.checks()["pinentry"], seat.checks()["notices"]) == ("ok", "ok")
    assert {step["outcome"] for step in alice.ask("setup --yes")["steps"]} == {"unchanged"}

    assert alice.run("systemctl --user is-active keystored-recovery.timer") == "active"
    alice.run("keystorectl secret set token; systemctl --user start keystored-recovery.service", stdin="later")
    report = alice.run("keystorectl recovery restore --dry-run --recovery-code-file -", stdin=code)
    assert "There already: 2." in report and seat.checks()["recovery"] == "ok"

    bob.run("git init -q --bare -b main project; mkdir -m 700 .ssh; cat >.ssh/authorized_keys", stdin=login_key)
    machine.run(f"echo 127.0.0.1 {HOST} >>/etc/hosts")
    alice.run(f"ssh-keyscan -H {HOST} >.ssh/known_hosts")
    remote = f"{bob.name}@{HOST}:project"
    seat.start(f"git init -q -b main work; cd work; git commit -q --allow-empty -m First; git push -q {remote} main")
    prompt = seat.click_allow(1)
    seat.finish()
    assert f"wants to log in to {HOST} as {bob.name}." in prompt
    assert " git (through ssh" in prompt and "Key: ssh/default. Approving covers this host for 5 minutes." in prompt
    assert "sign" in wait_until(lambda: seat.notified("A key was used"), "a notice shows")[0]
    signers = alice.run("cat .config/git/allowed_signers")
    bob.run("cat >signers; git -C project -c gpg.ssh.allowedSignersFile=~/signers verify-commit main", stdin=signers)

    # A lock ends the approval.
    alice.run(f"for n in $(seq 10); do git init -q clone$n; git -C clone$n remote add origin {remote}; done")
    alice.run("keystorectl lock")
    alice.unlock(PASSCODE)
    seat.start(FETCHES)
    wait_until(lambda: alice.run("cat /proc/*/comm | grep -cx ssh || true") == "10", "all ten are logging in")
    seat.click_allow(2)
    seat.finish()
    assert len(seat.notified("Allow")) == 2
    assert len(set(alice.run("cat clone*/.git/refs/remotes/origin/main").split())) == 1

    # After a boot the keystore is locked, and the unit's pinentry asks for the passcode.
    machine.run("systemctl restart keystored.service")
    wait_for_prompter(seat)
    seat.start("git -C work commit -q --allow-empty -m Second")
    window = alice.run("xdotool search --sync --onlyvisible --name 'Unlock your keystore' | head -1")
    alice.run(f"xdotool mousemove --window {window} 5 5 windowfocus --sync {window} type '{PASSCODE}'")
    alice.run("xdotool key Return")
    seat.finish()


def test_doctor_notices_a_prompter_without_a_display_and_setup_mends_it(alice):
    seat = Seat(alice)
    alice.set_passcode(PASSCODE)
    alice.run("systemctl --user start keystored-prompter.service")
    wait_for_prompter(seat)
    assert seat.checks()["pinentry"] == "fault"
    alice.run("keystorectl setup --yes")
    wait_for_prompter(seat)
    assert seat.checks()["pinentry"] == "ok"

    # What the desktop runs at the next login.
    alice.run("systemctl --user stop keystored-prompter.service; systemctl --user unset-environment DISPLAY")
    alice.run("""eval "$(sed -n 's/^Exec=//p' .config/autostart/keystored-prompter.desktop)" """)
    wait_for_prompter(seat)
    assert seat.checks()["pinentry"] == "ok"


def test_doctor_notices_a_locker_that_tells_logind_nothing(alice):
    seat = Seat(alice)
    assert "locker" not in seat.checks()
    alice.run("cp /usr/bin/sleep i3lock; systemd-run -q --user --service-type=exec ~/i3lock infinity")
    assert seat.checks()["locker"] == "fault"
    alice.run("keystorectl lock")
    assert "locker" not in seat.checks()


def test_the_desktops_own_agent_keeps_its_keys_and_masked_units_stay_so(alice):
    alice.start_manager()
    theirs, ours = f"/run/user/{alice.uid}/theirs", f"/run/user/{alice.uid}/keystored/ssh-agent"
    alice.run(f"systemd-run -q --user ssh-agent -D -a {theirs}; systemctl --user mask keystored-prompter.service")
    alice.options.append(f"--setenv=SSH_AUTH_SOCK={theirs}")
    alice.run("ssh-keygen -q -t ed25519 -N '' -C old -f old; until ssh-add old; do sleep 0.1; done")
    assert "is masked" in alice.run("keystorectl setup --yes --skip passcode")
    assert f"identityagent {ours}" in alice.run("ssh -G localhost").splitlines()
    listed = alice.run(f"SSH_AUTH_SOCK={ours} ssh-add -L")
    assert sorted(line.split()[2] for line in listed.splitlines()) == ["old", "ssh/default"]
    assert f"SSH_AUTH_SOCK={ours}" in alice.run("systemctl --user daemon-reload; systemctl --user show-environment")
    assert {step["outcome"] for step in alice.ask("setup --yes --skip passcode")["steps"]} == {"unchanged"}

    alice.machine.run(f"systemctl restart user@{alice.uid}.service")
    assert f"SSH_AUTH_SOCK={ours}" in alice.run("systemctl --user show-environment")
