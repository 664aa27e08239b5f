"""An ordinary user of the container, who reaches the keystore as people do: through keystorectl, logind and PAM."""

import json
import re
import subprocess

from beds.container import Container
from beds.host import wait_until

PASSWORD = "correct horse battery"


def sign_and_verify(alias: str) -> str:
    """A script that signs a fresh message, and has OpenSSL check it against ALIAS.pem."""
    return (
        f"head -c 64 /dev/urandom >message; keystorectl sign {alias} message -o signature; "
        f"openssl dgst -sha256 -verify {alias}.pem -signature signature message"
    )


def error_of(done: subprocess.CompletedProcess[str]) -> str:
    """The last part of the error's name, from a keystorectl that was given --json."""
    assert done.returncode != 0, f"it succeeded: {done.stdout}"
    return json.loads(done.stderr)["error"].rpartition(".")[2]


class Account:
    def __init__(self, machine: Container, name: str):
        self.machine, self.name = machine, name
        machine.run(f"useradd --create-home --shell /bin/bash {name} && chpasswd", stdin=f"{name}:{PASSWORD}\n")
        self.uid = int(machine.run(f"id -u {name}"))
        self.options = [f"--uid={name}", "-pWorkingDirectory=~", f"--setenv=XDG_RUNTIME_DIR=/run/user/{self.uid}"]

    def attempt(self, script: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return self.machine.attempt(script, *self.options, stdin=stdin)

    def run(self, script: str, stdin: str = "") -> str:
        return self.machine.run(script, *self.options, stdin=stdin)

    def ask(self, command: str):
        return json.loads(self.run(f"keystorectl {command} --json"))

    def refusal(self, command: str, stdin: str = "") -> str:
        return error_of(self.attempt(f"keystorectl {command} --json", stdin))

    def create(self, alias: str, options: str = "") -> None:
        self.run(f"keystorectl create {alias} {options}; keystorectl public {alias} -o {alias}.pem")

    def assert_signs(self, alias: str) -> None:
        """The signature must fit the public key that was saved when the key was made."""
        assert self.run(sign_and_verify(alias)) == "Verified OK"

    def aliases(self) -> list[str]:
        return [key["alias"] for key in self.ask("list")["keys"]]

    def set_passcode(self, passcode: str, options: str = "") -> None:
        self.run(f"keystorectl passcode set --new-passcode-file - {options}", stdin=passcode)

    def unlock(self, passcode: str) -> None:
        self.run("keystorectl unlock --passcode-file -", stdin=passcode)

    def status(self, pattern: str) -> str:
        return re.search(pattern, self.run("keystorectl status"), re.MULTILINE)[1]

    def is_locked(self) -> bool:
        return self.status(r"^State\s+(locked|unlocked)") == "locked"

    def wait_for_lock(self, is_locked: bool) -> None:
        wait_until(lambda: self.is_locked() == is_locked, f"{self.name} is {'locked' if is_locked else 'unlocked'}")

    def attempts_left(self) -> int:
        return int(self.status(r"attempts left: (\d+)"))

    def outcomes(self, operation: str) -> list[str]:
        """Oldest first."""
        return [event["outcome"] for event in reversed(self.ask("audit")["events"]) if event["operation"] == operation]

    def start_manager(self) -> None:
        self.machine.run(f"loginctl enable-linger {self.name}; systemctl start user@{self.uid}.service")

    def log_in(self) -> str:
        """Opens a graphical login on the seat, with no password as autologin does, and returns its id."""
        seat = "-E XDG_SEAT=seat0 -E XDG_SESSION_TYPE=wayland -E XDG_SESSION_CLASS=user"
        self.machine.run(f"systemd-run -q --uid={self.name} -p PAMName=login {seat} sleep infinity")
        sessions = f"loginctl show-user --value --property=Sessions {self.name}"
        return wait_until(lambda: self.machine.run(f"{sessions} || true"), f"{self.name} is logged in")

    def authenticate(self, password: str) -> bool:
        """Asks PAM as a screen locker does: as the user, through Debian's common stack."""
        script = f"pamtester other {self.name} authenticate setcred"
        return self.attempt(script, stdin=f"{password}\n").returncode == 0
