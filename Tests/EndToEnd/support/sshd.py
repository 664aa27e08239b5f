"""A private OpenSSH server on loopback, which admits this process's user by public key alone."""

import os
import pwd
import socket
import subprocess
import threading

from .programs import DEADLINE, end_process, run, unpacked

# As root, sshd insists on /run/sshd and a user of its own. It gets both in a mount namespace, and the machine neither.
_AS_IF_INSTALLED = """
mount -t tmpfs -o mode=755 run /run
mkdir -m 755 /run/sshd
{ grep -v ^sshd: /etc/passwd; echo 'sshd:*:65533:65534::/run/sshd:/usr/sbin/nologin'; } >/run/passwd
mount --bind /run/passwd /etc/passwd
exec "$@"
"""


class SSHServer:
    """Listens at once, and starts `sshd -i` for each connection. `host_key` is ssh-keygen's options for its key."""

    def __init__(self, folder, host_key=("-t", "ed25519")):
        self._program = unpacked("usr/sbin/sshd")
        folder.mkdir()
        self.folder = folder
        self.user = pwd.getpwuid(os.geteuid()).pw_name
        self.host_key = folder / "host_key"
        self.authorized_keys = folder / "authorized_keys"
        self.known_hosts = folder / "known_hosts"
        self.config = folder / "sshd_config"
        self.client_config = folder / "ssh_config"
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        run("ssh-keygen", "-q", *host_key, "-N", "", "-C", "", "-f", self.host_key)
        self.fingerprint = run("ssh-keygen", "-l", "-f", self.host_key, text=True).stdout.split()[1]
        self.authorized_keys.touch()
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {(folder / 'host_key.pub').read_text()}")
        # Since OpenSSH 9.8, sshd hands each connection to further programs.
        helpers = unpacked("usr/lib/openssh").glob("sshd-*")
        self.config.write_text(
            f"HostKey {self.host_key}\nAuthorizedKeysFile {self.authorized_keys}\nStrictModes no\nUsePAM no\n"
            f"AuthenticationMethods publickey\nPermitUserRC no\nLogLevel VERBOSE\nSetEnv HOME={folder}\n"
            + "".join(f"{helper.name.replace('-', '')}Path {helper}\n" for helper in helpers)
        )
        # Whatever host a command names, it reaches this server, and uses no key file of the user's.
        self.client_config.write_text(
            f"HostName 127.0.0.1\nPort {self.port}\nUser {self.user}\nUserKnownHostsFile {self.known_hosts}\n"
            "GlobalKnownHostsFile none\nStrictHostKeyChecking yes\nUpdateHostKeys no\nIdentityFile none\n"
            "BatchMode yes\nKexAlgorithms curve25519-sha256\n"
        )
        self._processes = []
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    @property
    def ssh(self):
        """What stands for `ssh` in a shell command."""
        return f"ssh -F {self.client_config}"

    @property
    def log(self):
        path = self.folder / "log"
        return path.read_text(errors="replace") if path.exists() else ""

    def authorize(self, lines):
        """Adds public keys, in the form of authorized_keys."""
        with self.authorized_keys.open("a") as file:
            file.write(lines.rstrip("\n") + "\n")
        return self

    def command_line(self, command, *options):
        return ["ssh", "-F", str(self.client_config), *map(str, options), "server", command]

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join(DEADLINE)
        self._listener.close()
        for process in self._processes:
            end_process(process)
        print(self.log, end="")

    def _serve(self):
        prefix = ["unshare", "--mount", "sh", "-ec", _AS_IF_INSTALLED, "sh"] if os.geteuid() == 0 else []
        command = [*prefix, self._program, "-i", "-e", "-f", self.config]
        while True:
            try:
                connection, _ = self._listener.accept()
            except OSError:
                return
            with connection, open(self.folder / "log", "ab") as log:
                self._processes.append(subprocess.Popen(command, stdin=connection, stdout=connection, stderr=log))
