"""`keystorectl setup` where no systemd runs, and keystorectl as git's signer. The system tests have the units."""

import json
import re
import shlex
import shutil
import socket
import stat

import pytest

from support.gates import PASSCODE
from support.programs import PROGRAMS, run
from support.recipes import run_recipe
from support.terminal import Terminal

IDENTITY = "[user]\n\tname = A user\n\temail = user@example.org\n"


class Home:
    def __init__(self, daemon):
        self.daemon, self.folder = daemon, daemon.folder / "a home"
        self.folder.mkdir()
        self.config = self.folder / ".gitconfig"
        self.config.write_text(IDENTITY)
        daemon.variables |= {"HOME": str(self.folder), "GIT_CONFIG_NOSYSTEM": "1"}

    def setup(self, *options, **more):
        """Each step's outcome, and what was shown."""
        done = self.daemon.ctl("setup", "--json", "--skip", "passcode,code,files", *options, text=True, **more)
        return {step["name"]: step["outcome"] for step in json.loads(done.stdout)["steps"]}, done.stderr

    def git(self, *words, **options):
        return run(
            "git", *words, cwd=self.folder, env=self.daemon.environment, start_new_session=True, text=True, **options
        )

    def commit(self, *options, check=True):
        self.git("init", "-q", "work")
        return self.git("-C", "work", *options, "commit", "--allow-empty", "-m", "A commit", check=check)

    def signer(self):
        """As stock ssh-keygen judges the last commit."""
        return self.git(
            "-C", "work", "-c", "gpg.ssh.program=ssh-keygen", "log", "-1", "--format=%G? %GS"
        ).stdout.strip()

    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def aliases(self):
        return [key["alias"] for key in json.loads(self.daemon.ctl("list", "--json").stdout)["keys"]]


@pytest.fixture
def home(file_daemon):
    return Home(file_daemon)


def test_a_new_user_is_asked_at_each_step_and_then_signs_commits(home):
    with Terminal(home.daemon, "setup") as terminal:
        terminal.expect(b"Set a passcode")
        terminal.answer(b"Go ahead? [Y/n] ", b"\n")
        terminal.answer(b"New passcode: ", PASSCODE + b"\n")
        terminal.answer(b"again: ", PASSCODE + b"\n")
        terminal.expect(b"type the recovery code back: ")
        terminal.type(re.search(rb"(\w{4}-){7}\w{4}", terminal.screen)[0] + b"\n")
        terminal.expect(b"Make the recoverable key files")
        terminal.answer(b"Go ahead?", b"n\n")
        terminal.expect(b"Make the key ssh/default")
        terminal.answer(b"Go ahead?", b"what\n")
        terminal.answer(b"Go ahead?", b" No\n")
        terminal.expect(b"git config --global commit.gpgSign true")
        terminal.expect(b"Go ahead?")
        assert home.config.read_text() == IDENTITY
        terminal.type(b"y\n")
        terminal.expect(b"Write your kit")
        terminal.answer(b"Go ahead?", b"\n")
        assert terminal.finish() == 0
    assert home.aliases() == ["git/signing"]
    assert home.daemon.ctl("public", "git/signing", "--format", "ssh").stdout.strip() in terminal.screen

    watcher = home.daemon.connect().watch_prompts(notices=True)
    home.commit()
    assert home.signer() == "G user@example.org"
    assert watcher.receive()["used"]["alias"] == "git/signing"
    home.git("-C", "work", "verify-commit", "HEAD")
    home.daemon.client.unlock(PASSCODE)


def test_a_dry_run_and_a_second_run_change_nothing(home):
    before = home.files()
    planned, shown = home.setup("--dry-run")
    assert (planned["key"], planned["git"]) == ("planned", "planned")
    assert (home.files(), home.aliases()) == (before, [])
    assert home.setup("--yes")[1].startswith(shown)

    after = home.files()
    assert home.config.read_text().startswith(IDENTITY)
    assert set(home.setup("--yes")[0].values()) == {"unchanged"}
    assert (home.files(), home.aliases()) == (after, ["git/signing", "ssh/default"])


@pytest.mark.parametrize(("options", "advice"), [([], "--yes"), (["--yes"], "--new-passcode-file")])
def test_without_a_terminal_it_names_the_option_and_changes_nothing(home, options, advice):
    done = home.daemon.ctl("setup", *options, text=True, check=False)
    assert (done.returncode, home.aliases()) == (2, [])
    assert advice in done.stderr


def test_the_recovery_code_goes_to_its_file_and_works(home):
    code = home.folder / "code"
    home.daemon.ctl("setup", "--yes", "--new-passcode-file", "-", "-o", code, input=PASSCODE)
    assert stat.S_IMODE(code.stat().st_mode) == 0o600
    home.daemon.ctl(
        "passcode", "recover", "--recovery-code-file", code, "--new-passcode-file", "-", input=b"another one"
    )


@pytest.mark.parametrize(
    "own",
    [
        "[User]\r\n\tSigningKey = 0123ABCD\r\n",
        "[commit]\n\tgpgsign = false\n",
        "[commit]\n\tgpgsign = true\n",
        "[tag]\n\tgpgsign = true\n",
        '[gpg "ssh"]\n\tprogram = /opt/signer\n',
        "[include]\n\tpath = other\n",
        '[includeIf "gitdir:~/work/"]\n\tpath = other\n',
        '[includeIf "gitdir:~/work/"]\n\tpath = ~/other\n',
    ],
)
def test_a_users_own_way_of_signing_is_left_alone(home, own):
    (home.folder / "other").write_text("[user]\n\tsigningkey = 0123ABCD\n")
    home.config.write_text(IDENTITY + own)
    before = home.files()
    outcomes, shown = home.setup("--yes")
    assert (outcomes["git"], home.files(), home.aliases()) == ("unchanged", before, ["ssh/default"])
    assert "left alone" in shown


def test_a_list_of_signers_is_added_to_through_its_link(home):
    kept = home.folder / "kept"
    kept.write_bytes(b"# no line ending \xff")
    kept.chmod(0o640)
    link = home.folder / ".config/git/allowed_signers"
    link.parent.mkdir(parents=True)
    link.symlink_to(kept)
    home.setup("--yes")
    assert link.is_symlink() and stat.S_IMODE(kept.stat().st_mode) == 0o640
    assert kept.read_bytes().startswith(b"# no line ending \xff\n")
    home.commit()
    assert home.signer() == "G user@example.org"


def test_a_step_that_fails_leaves_commits_working_and_the_next_run_finishes_it(home):
    (home.folder / ".config").touch()
    done = home.daemon.ctl("setup", "--yes", "--skip", "passcode", text=True, check=False)
    assert done.returncode == 1 and "these steps failed: git" in done.stderr
    home.commit()
    (home.folder / ".config").unlink()
    home.setup("--yes")
    home.commit()
    assert home.signer() == "G user@example.org"


@pytest.mark.parametrize("algorithm", ["p384", "rsa2048", "ed25519"])
def test_a_key_that_was_made_again_signs_only_once_setup_has_told_git(home, algorithm):
    home.setup("--yes")
    home.daemon.client.delete("git/signing")
    home.daemon.ctl("create", "git/signing", "--algorithm", algorithm)
    assert "keystorectl setup" in home.commit(check=False).stderr
    home.setup("--yes")
    home.commit()
    assert home.signer() == "G user@example.org"


def test_git_follows_a_keystorectl_that_has_moved(home):
    home.setup("--yes")
    home.git("config", "--global", "gpg.ssh.program", "/gone/keystorectl")
    home.git("config", "--global", "tag.gpgSign", "true")
    home.setup("--yes")
    home.commit()
    assert home.signer() == "G user@example.org"


def test_a_key_that_the_agent_leaves_out_is_no_first_key(home):
    home.daemon.ctl("create", "ssh/sealing", "--purpose", "seal")
    assert home.setup("--yes")[0]["key"] == "changed"


def test_the_manuals_settings_sign_in_one_repository(home):
    home.git("init", "-q", "work")
    run_recipe("setup.md", "git", env=home.daemon.environment, cwd=home.folder / "work")
    home.daemon.variables["PATH"] = f"{PROGRAMS}:/usr/bin:/bin"
    home.commit()
    (home.folder / "signers").write_bytes(b"own " + home.daemon.ctl("public", "git/signing", "--format", "ssh").stdout)
    home.git("config", "--global", "gpg.ssh.allowedSignersFile", "~/signers")
    assert home.signer() == "G own"


def test_a_repository_with_a_key_file_of_its_own_signs_without_the_daemon(home):
    home.setup("--yes")
    home.daemon.stop()
    key = home.folder / "own"
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    (home.folder / ".config/git/allowed_signers").write_text("own " + key.with_suffix(".pub").read_text())
    home.commit("-c", f"user.signingKey={key}")
    assert home.signer() == "G own"


@pytest.fixture
def agent_socket(home):
    """Where the unit would listen, beside a systemctl that finds every unit running."""
    folder = home.daemon.folder
    (folder / "bin").mkdir()
    (folder / "bin/systemctl").write_text(
        "#!/bin/sh\ncase $* in *=LoadState*) echo loaded;; "
        "*=ActiveState*) echo active;; *=UnitFile*) echo enabled; esac\n"
    )
    (folder / "bin/systemctl").chmod(0o755)
    home.daemon.variables |= {"XDG_RUNTIME_DIR": str(folder), "PATH": f"{folder}/bin:/usr/bin:/bin"}
    (folder / "keystored").mkdir()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "keystored/ssh-agent"))
        yield str(folder / "keystored/ssh-agent")


@pytest.mark.parametrize(("shell", "option"), [("bash", "-i"), ("zsh", "-i"), ("fish", "-i"), ("dash", "-l")])
def test_a_new_shell_and_ssh_find_the_agent_unless_they_were_given_another(home, agent_socket, shell, option):
    def output(*words, **variables):
        environment = home.daemon.environment | variables
        return run(*words, env=environment, start_new_session=True, text=True).stdout.splitlines()

    home.daemon.variables["SHELL"] = shutil.which(shell)
    assert home.setup("--yes")[0]["agent"] == "changed"
    assert home.setup("--yes")[0]["agent"] == "unchanged"
    forwarded = {"SSH_AUTH_SOCK": "/forwarded agent", "SSH_CONNECTION": "::1 1 ::1 22"}
    variable = (shell, option, "-c", "printenv SSH_AUTH_SOCK")
    assert output(*variable)[-1] == agent_socket
    assert output(*variable, **forwarded)[-1] == "/forwarded agent"
    nested = (shell, option, "-c", f"env SSH_AUTH_SOCK=/throwaway {shlex.join(variable)}")
    assert output(*nested)[-1] == "/throwaway"
    with (home.folder / ".ssh/config").open("a") as config:
        config.write("ServerAliveInterval 61\n")
    settings = ("ssh", "-G", "-F", home.folder / ".ssh/config", "localhost")
    assert f"identityagent {agent_socket}" in output(*settings)
    assert f"identityagent {agent_socket}" not in output(*settings, **forwarded)
    assert "serveraliveinterval 61" in output(*settings, **forwarded)


@pytest.mark.usefixtures("agent_socket")
@pytest.mark.parametrize(
    ("name", "override", "is_kept"),
    [("ssh", "Nice=1", True), ("agent.4711", "Nice=1", False), ("ssh", "ExecStart=/own", False)],
)
def test_a_present_agent_becomes_the_upstream_or_keeps_the_variable(home, name, override, is_kept):
    drop_ins = home.folder / ".config/systemd/user/keystored-ssh-agent.service.d"
    drop_ins.mkdir(parents=True)
    (drop_ins / "override.conf").write_text(f"[Service]\n{override}\n")
    home.daemon.variables |= {"SHELL": "/bin/bash", "SSH_AUTH_SOCK": str(home.daemon.folder / name)}
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(home.daemon.folder / name))
        shown = home.setup("--yes")[1]
        assert home.setup("--yes")[0]["agent"] == "unchanged"
    assert ((drop_ins / "upstream.conf").exists(), (home.folder / ".bashrc").exists()) == (is_kept, is_kept)
    assert ("SSH_AUTH_SOCK is left alone" in shown) != is_kept


@pytest.mark.usefixtures("agent_socket")
def test_a_users_own_choice_of_agent_wins(home):
    profile, config = home.folder / ".bashrc", home.folder / ".ssh/config"
    profile.write_text('eval "$(ssh-agent)"\r\n')
    config.parent.mkdir()
    config.write_text("Host *\n  identityAgent /own")
    home.daemon.variables["SHELL"] = "/bin/bash"
    shown = home.setup("--yes")[1]
    assert f"{profile} chooses an agent" in shown and "an IdentityAgent of your own" in shown
    assert not (home.folder / ".config/environment.d").exists()
    assert profile.read_bytes() == b'eval "$(ssh-agent)"\r\n'
    assert b"identityagent /own\n" in run("ssh", "-G", "-F", config, "localhost", env=home.daemon.environment).stdout
