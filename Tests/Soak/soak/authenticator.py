"""`keystorectl passkeys serve --socket`, run as another user."""

import os
import shutil
import subprocess

from support.daemon import Daemon
from support.programs import end_process, program, wait_until


class Authenticator:
    def __init__(self, daemon: Daemon, uid: int) -> None:
        self._daemon, self._uid = daemon, uid
        self._folder = daemon.folder / "passkeys"
        self._folder.mkdir()
        os.chown(self._folder, uid, uid)
        # The build may lie where only root can read.
        self._program = self._folder / "keystorectl"
        shutil.copyfile(program("keystorectl"), self._program)
        self._program.chmod(0o755)
        self._log = self._folder / "log"
        self._log.touch()
        self.socket = self._folder / "socket"
        self.process: subprocess.Popen[bytes] | None = None

    @property
    def log(self) -> str:
        return str(self._log.read_text())

    def start(self) -> None:
        self.socket.unlink(missing_ok=True)
        with self._log.open("ab") as log:
            earlier = len(self.log)
            self.process = subprocess.Popen(
                [self._program, "passkeys", "serve", "--socket", self.socket],
                env=self._daemon.environment,
                stdin=subprocess.DEVNULL,
                stderr=log,
                user=self._uid,
                group=self._uid,
                extra_groups=[],
            )
        wait_until(lambda: "listening" in self.log[earlier:], "the authenticator listens")

    def close(self) -> None:
        end_process(self.process)
        self.process = None
