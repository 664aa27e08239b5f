"""Runs the manual's own commands. A recipe is the fenced block that follows a line `<!-- recipe: NAME -->`."""

import os
import re

from .programs import CHECKOUT, PROGRAMS, run


def recipe(page, name, replacing=None):
    """The text of a block in docs/PAGE. Each key of `replacing` must occur in it, and gives way to its value."""
    pattern = rf"^<!-- recipe: {re.escape(name)} -->\n+```\w*\n(.*?)^```$"
    blocks = re.findall(pattern, (CHECKOUT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    assert len(blocks) == 1, f"docs/{page} has {len(blocks)} recipes named {name}"
    text = blocks[0]
    if not replacing:
        return text
    absent = [old for old in replacing if old not in text]
    assert not absent, f"the recipe {name} does not mention {absent}"
    # In one pass, so that no replacement is itself replaced.
    longest_first = sorted(replacing, key=len, reverse=True)
    return re.sub("|".join(map(re.escape, longest_first)), lambda found: str(replacing[found[0]]), text)


def run_recipe(page, name, replacing=None, *, env, cwd, **options):
    """Runs a block in bash up to its first failure, with `cwd` as its home and the programs under test on its path."""
    env = {"HOME": str(cwd)} | env | {"PATH": f"{PROGRAMS}:{env.get('PATH', os.environ['PATH'])}"}
    script = recipe(page, name, replacing)
    return run("bash", "-euo", "pipefail", "-c", script, env=env, cwd=cwd, start_new_session=True, **options)
