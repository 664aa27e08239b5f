"""The SSH agent as a socket-activated user unit, inside its sandbox."""

from beds.host import documented

SERVICE = "keystored-ssh-agent.service"
USE_AGENT = "export SSH_AUTH_SOCK=$XDG_RUNTIME_DIR/keystored/ssh-agent"


def test_the_first_client_starts_the_agent_which_outlives_the_daemon(machine, alice, bob):
    def show(name):
        return alice.run(f"systemctl --user show --value --property={name} {SERVICE}")

    enable = documented("ssh", "keystored-ssh-agent.socket")
    alice.start_manager()
    alice.run("mkdir ssh")
    alice.create("ssh/laptop")
    alice.create("other")
    alice.run(enable)
    assert show("ActiveState") == "inactive"
    assert alice.run(f"{USE_AGENT}; stat -c '%U %a' $SSH_AUTH_SOCK") == f"{alice.name} 600"

    listed = alice.run(f"{enable}\nssh-add -L >laptop.pub; cat laptop.pub")
    assert listed == alice.run("ssh-keygen -i -m PKCS8 -f ssh/laptop.pem") + " ssh/laptop"
    assert show("ActiveState") == "active"
    agent = show("MainPID")
    alice.run(f"{USE_AGENT}; ssh-add -T laptop.pub")
    machine.run("systemctl restart keystored.service")
    alice.run(f"{USE_AGENT}; ssh-add -T laptop.pub")
    assert show("MainPID") == agent

    alice.run(f"systemctl --user stop {SERVICE}")
    assert show("Result") == "success"
    alice.run(f"{USE_AGENT}; ssh-add -T laptop.pub")
    assert bob.attempt(f"SSH_AUTH_SOCK=/run/user/{alice.uid}/keystored/ssh-agent ssh-add -l").returncode == 2


def test_ssh_add_works_in_the_sandbox_and_its_agent_ends_with_the_unit(machine, alice):
    alice.start_manager()
    alice.run(documented("ssh", "keystored-ssh-agent.socket"))
    alice.run(f"{USE_AGENT}; ssh-add -l || true")
    # The agent runs already when the desktop comes.
    alice.run("cat >askpass; chmod +x askpass", stdin='#!/bin/sh\necho "$DISPLAY" >"$HOME/asked"\n')
    alice.run("systemctl --user set-environment DISPLAY=:7 SSH_ASKPASS=$HOME/askpass")
    alice.run(f"{USE_AGENT}; ssh-keygen -q -t ed25519 -N '' -f old; ssh-add -c old; ssh-add -T old.pub")
    assert alice.run("cat asked") == ":7"
    alice.run(f"systemctl --user stop {SERVICE}")
    assert alice.run(f"systemctl --user show --value --property=Result {SERVICE}") == "success"
    assert alice.run("ls $XDG_RUNTIME_DIR | grep keystored") == "keystored"
    assert "ssh-agent" not in machine.run(f"systemctl status user@{alice.uid}.service --lines=0")
