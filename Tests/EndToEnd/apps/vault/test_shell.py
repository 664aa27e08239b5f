"""How `devicevault shell` reads its lines."""

from support.devicebind import USAGE
from support.terminal import Terminal
from support.vault import RECORD
from support.vault_reader import VaultReader


def test_words_are_split_alike_wherever_a_read_ends(copied_vault):
    values = {f"long {size}": "x" * size for size in [4060, 4096, 1 << 20]}
    lines = [f"put record '{field}' {value}\r" for field, value in values.items()]
    lines += ["", "\tput  record mixed a'b \"c'\" 'd\"e ", "put record empty ''"]
    copied_vault.run("shell", input="\n".join(lines), **copied_vault.quickly)
    assert VaultReader(copied_vault).contents()["record"] == values | {"mixed": "ab \"c 'de", "empty": ""}


def test_a_bad_line_is_refused_and_the_next_one_runs(copied_vault):
    lines = ["put a b 'c", "put" + " a" * 1_000_000, "put good field value"]
    result = copied_vault.run("shell", input="\n".join(lines), check=False, **copied_vault.quickly)
    assert (result.returncode, copied_vault.names()) == (USAGE, [RECORD, "good"])
    assert "quote is not closed" in result.stderr and "other arguments" in result.stderr


def test_a_value_that_the_terminal_has_cut_is_not_stored(copied_vault):
    words = copied_vault.command_line("put", "record", "field", **copied_vault.quickly)[1:]
    with Terminal(copied_vault, *words, name="devicevault") as terminal:
        terminal.answer(b"Value", b"x" * 5000 + b"\r")
        assert (terminal.finish(), b"4094 bytes" in terminal.screen) == (USAGE, True)
    assert copied_vault.names() == [RECORD]
