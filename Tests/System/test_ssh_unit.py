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
