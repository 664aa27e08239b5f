"""Chips of swtpm in the container, with endorsement certificates from one maker."""

from beds.container import Container

ROOTS = "/var/lib/swtpm-localca/{swtpm-localca-rootca-cert,issuercert}.pem"
_START = """
mkdir -p /srv/$chip
swtpm_setup --tpm2 --tpmstate /srv/$chip --create-ek-cert
systemd-run --unit=chip-$chip swtpm socket --tpm2 --tpmstate dir=/srv/$chip --flags not-need-init,startup-clear \\
    --server type=unixio,path=/srv/$chip/socket,mode=0666 --ctrl type=unixio,path=/srv/$chip/socket.ctrl,mode=0666
until test -S /srv/$chip/socket.ctrl; do sleep 0.05; done
"""


def start(machine: Container, chip: str) -> None:
    machine.run(f"chip={chip}{_START}")


def enable_keystore(machine: Container, chip: str) -> None:
    command = f"/usr/bin/keystored --backend tpm --tcti swtpm:path=/srv/{chip}/socket"
    machine.write("/etc/systemd/system/keystored.service.d/chip.conf", f"[Service]\nExecStart=\nExecStart={command}\n")
    machine.run("systemctl daemon-reload; systemctl enable --now keystored.socket")
