"""The generated manual pages and completions, judged by man and by the shells themselves."""

import os
import pty
import re
import select
import subprocess

import pytest

from support.programs import CHECKOUT, DEADLINE, end_process, program, run

PACKAGED = [
    name
    for files in sorted(CHECKOUT.glob("packaging/*/files"))
    for names in re.findall(r"^program +\S+ +(.*)", files.read_text(), re.M)
    for name in names.split()
]
SERVICES = {"keystored", "keystored-prints", "keystored-uhid", "devicebind-server"}
SECTIONS = {name: 8 if name in SERVICES else 1 for name in PACKAGED}

# The shell prints its line when it reads ^T. Both load the file as they would from an installation.
INTERACTIVE = {
    "bash": (
        ["bash", "--norc", "-i"],
        "for file in ../bash/*; do source $file; done; "
        """bind -x '"\\C-t": printf "<%s%s>" = "$READLINE_LINE"'""",
    ),
    "zsh": (
        ["zsh", "-f", "-i"],
        "fpath=($PWD/../zsh $fpath); autoload compinit; compinit -u -D; bindkey -e; "
        'show() { printf "<%s%s>" = "$BUFFER" }; zle -N show; bindkey "^T" show',
    ),
}


def generate(name, what):
    return run(program(name), "--generate", what).stdout


def manual(name):
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "MANWIDTH": "80"}
    result = run("man", "--warnings=w", "--local-file", "-", input=generate(name, "man"), env=environment)
    assert result.stderr == b""
    return result.stdout.decode()


def helps(*words):
    """The help of a command and of all below it."""
    text = run(program(words[0]), *words[1:], "--help").stdout.decode()
    yield " ".join(words), text
    if "\nCommands:\n" in text:
        for command in re.findall(r"^  (\S+)", text.split("\nCommands:\n")[1].split("\n\n")[0], re.M):
            yield from helps(*words, command)


@pytest.mark.parametrize("name", SECTIONS)
def test_the_manual_has_every_command_option_and_example_of_the_help(name):
    page = " ".join(manual(name).split())
    assert page.startswith(f"{name.upper()}({SECTIONS[name]})")
    for title, text in helps(name):
        options = re.findall(r"^  (?:-\w, |    )(--\S+)", text, re.M)
        examples = re.findall(r"^  # .*\n  (.*)", text, re.M)
        assert options and examples
        for part in [title, *options, *examples]:
            assert " ".join(part.split()) in page


@pytest.mark.parametrize("name", SECTIONS)
def test_apropos_can_index_the_manual(name, tmp_path):
    (tmp_path / "page").write_bytes(generate(name, "man"))
    assert f'"{name} - ' in run("lexgrog", tmp_path / "page").stdout.decode()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("completions")
    for shell, pattern in {"bash": "{}", "zsh": "_{}", "fish": "{}.fish"}.items():
        (home / shell).mkdir()
        for name in PACKAGED:
            (home / shell / pattern.format(name)).write_bytes(generate(name, shell))
    (home / "work/notes").mkdir(parents=True)
    (home / "work/novel.txt").touch()
    (home / "work/my file").touch()
    return home / "work"


def environment_in(folder):
    path = f"{program('keystorectl').parent}:{os.environ['PATH']}"
    return {"PATH": path, "HOME": str(folder.parent), "TERM": "dumb", "LC_ALL": "C.UTF-8"}


def press_tab(shell, line, folder):
    """The line after one Tab in a real terminal."""
    command, setup = INTERACTIVE[shell]
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        ["setsid", "--ctty", *command],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        cwd=folder,
        env=environment_in(folder),
    )

    def expect(pattern):
        seen = b""
        while not (match := re.search(pattern, seen)):
            assert select.select([ours], [], [], DEADLINE)[0], seen
            seen += os.read(ours, 4096)
        return match

    try:
        os.write(ours, f"{setup}; PS1=rea''dy\n".encode())
        expect(b"ready")
        os.write(ours, f"{line}\t\x14".encode())
        return expect(b"<=(.*)>")[1].decode()
    finally:
        end_process(process)
        os.close(ours)
        os.close(theirs)


def ask_fish(line, folder):
    script = "set fish_complete_path ../fish; complete --do-complete $argv[1]"
    result = run("fish", "--no-config", "-c", script, line, cwd=folder, env=environment_in(folder))
    assert result.stderr == b""
    found = [row.split("\t")[0] for row in result.stdout.decode().splitlines()]
    start, _, typed = line.rpartition(" ")
    # Fish also lists looser matches, which Tab takes only if there is no other.
    found = [word for word in found if word.startswith(typed)]
    return start + " " + found[0].replace(" ", "\\ ") if len(found) == 1 else line


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
@pytest.mark.parametrize(
    ("typed", "added"),
    [
        ("keystorectl crea", "te"),
        ("keystorectl passcode ch", "ange"),
        ("keystorectl --json passcode --json rec", "over"),
        ("keystorectl create k --alg", "orithm"),
        ("keystorectl passcode set --js", "on"),
        ("keystorectl list --alg", ""),
        ("keystorectl public k --format j", "wk"),
        ("keystorectl public k --format=j", "wk"),
        ("keystorectl create k --authenticate passcode,fi", "ngerprint"),
        ("keystorectl sign nov", ""),
        ("keystorectl sign k nov", "el.txt"),
        ("keystorectl sign k my", "\\ file"),
        ("keystorectl sign -o out nov", ""),
        ("keystorectl sign --output=a:b k nov", "el.txt"),
        ("keystorectl sign k -o nov", "el.txt"),
        ("keystorectl sign k --output=nov", "el.txt"),
        ("keystorectl policy check no", "tes/"),
        ("keystored --state-dir no", "tes/"),
        ("keystored --state-dir=no", "tes/"),
        ("keystored --tcti swtpm:path=x --backend t", "pm"),
        ("keystored --tcti nov", ""),
        ("devicebind enroll --verification pl", "atform"),
        ("devicebind-server serve --config nov", "el.txt"),
    ],
)
def test_tab_completes_what_belongs_at_the_cursor(shell, typed, added, folder):
    line = ask_fish(typed, folder) if shell == "fish" else press_tab(shell, typed, folder)
    # Shells differ in what they put after a finished word.
    assert line.rstrip(" =,") == typed + added
