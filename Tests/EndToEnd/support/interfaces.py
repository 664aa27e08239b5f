"""Each interface that releases keep, as a set of lines, and its baseline.

A line is one promise. A change that breaks no program only adds lines, and any other loses one.
"""

import json
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from .client import SERVICE
from .programs import CHECKOUT, PROGRAMS, program, run

BASELINES = CHECKOUT / "Tests/Compatibility/baselines"
SOURCES = CHECKOUT / "Sources"
_TYPES = {"swift.struct", "swift.class", "swift.enum", "swift.protocol"}
# Compilers differ in which of these they list.
_IMPLIED = {"Swift.SendableMetatype", "Swift.Copyable", "Swift.Escapable", "Swift.BitwiseCopyable"}


def recorded(name):
    return set((BASELINES / f"{name}.txt").read_text().splitlines())


def _listing(lines):
    return "".join(f"\n  {line}" for line in sorted(lines))


def assert_matches(baseline, present):
    changes = {"gone or changed": baseline - present, "new": present - baseline}
    assert baseline == present, (
        "".join(f"These are {what}:{_listing(lines)}\n" for what, lines in changes.items() if lines)
        + "If that is meant (see docs/compatibility.md), run `make baselines`."
    )


def libraries():
    """The names of the package's library products."""
    return re.findall(r'\.library\(name: "([\w-]+)"', (CHECKOUT / "Package.swift").read_text())


def swift_api():
    """All that an app in another package can name, from the modules beside the programs under test."""
    lines = {f"{name} is a product" for name in libraries()}
    lines |= {f"{module} exports {name}" for module, name in _exports()}
    return lines.union(*(declarations(name, *module_options()) for name in public_modules()))


def _exports():
    for path in SOURCES.rglob("*.swift"):
        for name in re.findall(r"^@_exported .*import .*?([\w.]+)$", path.read_text(), re.MULTILINE):
            yield path.relative_to(SOURCES).parts[1], name


def public_modules():
    return {name.partition(".")[0] for _, name in _exports()}.union(libraries())


def module_options():
    """What the compiler needs in order to import the modules that were built."""
    maps = [f"-fmodule-map-file={path}" for path in SOURCES.glob("System/*/module.modulemap")]
    maps += [f"-fmodule-map-file={path}" for path in PROGRAMS.glob("C*.build/module.modulemap")]
    options = ["-I", PROGRAMS / "Modules", *(word for each in maps for word in ("-Xcc", each))]
    return (*options, "-module-cache-path", PROGRAMS / "ModuleCache")


def symbol_graph(module, *options):
    """The public symbols of one compiled module by their identifiers, and their relations."""
    extract = Path(shutil.which("swiftc")).resolve().with_name("swift-symbolgraph-extract")
    target = json.loads(run("swiftc", "-print-target-info").stdout)["target"]["triple"]
    with tempfile.TemporaryDirectory() as folder:
        options = [
            *options,
            "-target",
            target,
            "-skip-synthesized-members",
            "-skip-inherited-docs",
            "-output-dir",
            folder,
        ]
        run(extract, "-module-name", module, *options, timeout=300)
        graphs = [json.loads(path.read_text()) for path in Path(folder).iterdir()]
    symbols = {symbol["identifier"]["precise"]: symbol for graph in graphs for symbol in graph["symbols"]}
    return symbols, [relation for graph in graphs for relation in graph["relationships"]]


def declarations(module, *options):
    """The public declarations and conformances of one compiled module."""
    symbols, relations = symbol_graph(module, *options)

    def name(symbol, end=None):
        return ".".join([module, *symbol["pathComponents"][:end]])

    def text(symbol):
        spelling = "".join(fragment["spelling"] for fragment in symbol["declarationFragments"])
        # To an app, a constant and a getter are one thing.
        return re.sub(r"^(static )?let (.*)", r"\1var \2 { get }", spelling)

    lines = set()
    for identifier, symbol in symbols.items():
        kind = symbol["kind"]["identifier"]
        lines.add(f"{name(symbol, None if kind in _TYPES else -1)}: {text(symbol)}")
        # An app's switch or conformance names every one of these, so one more would break it.
        if kind == "swift.protocol" or (kind == "swift.enum" and "@nonexhaustive" not in text(symbol)):
            members = [each for each in relations if each["target"] == identifier and each["source"] in symbols]
            closed = [
                symbols[each["source"]]["pathComponents"][-1]
                for each in members
                if each["kind"] == "requirementOf" or symbols[each["source"]]["kind"]["identifier"] == "swift.enum.case"
            ]
            lines.add(f"{name(symbol)}: is closed over [{', '.join(sorted(closed))}]")
    for relation in relations:
        if relation["kind"] == "conformsTo" and relation["source"] in symbols:
            protocol = relation.get("targetFallback") or name(symbols[relation["target"]])
            if protocol not in _IMPLIED:
                lines.add(f"{name(symbols[relation['source']])}: conforms to {protocol}")
    return lines


def varlink_descriptions(client):
    names = client.call(f"{SERVICE}.GetInfo")["interfaces"]
    return [client.call(f"{SERVICE}.GetInterfaceDescription", interface=name)["description"] for name in names]


def varlink(descriptions):
    """Every member, field and word of an enum. Whatever a caller sends also has a line of its required fields."""
    lines = set()
    for description in descriptions:
        tokens = re.findall(r"->|[(),:]|[?\[\]\w.]+", re.sub("#.*", "", description))[::-1]
        assert tokens.pop() == "interface"
        interface, members = tokens.pop(), {}
        while tokens:
            kind, name = tokens.pop(), tokens.pop()
            members[f"{kind} {name}"] = _read_type(tokens)
            if kind == "method":
                assert tokens.pop() == "->"
                members[f"{kind} {name} ->"] = _read_type(tokens)
        for member, shape in members.items():
            lines.update(_fields(f"{interface} {member}", shape))
            if re.fullmatch(r"method \w+", member):
                lines.update(f"{interface} {line}" for line in _required(member, shape, members))
    return lines


def _read_type(tokens):
    """A type's spelling up to any parenthesis, and what stands within: a type for each field, or None for a word."""
    spelling, inner = "" if tokens[-1] == "(" else tokens.pop(), {}
    if spelling[-1:].isalnum():
        return spelling, inner
    assert tokens.pop() == "("
    while (token := tokens.pop()) != ")":
        if token != ",":
            inner[token] = None
            if tokens[-1] == ":":
                tokens.pop()
                inner[token] = _read_type(tokens)
    return spelling + "()", inner


def _fields(path, shape):
    spelling, inner = shape
    yield f"{path}: {spelling}"
    for name, field in inner.items():
        yield from _fields(f"{path} {name}", field) if field else [f"{path}: may be {name}"]


def _required(path, shape, members):
    spelling, inner = shape
    if (named := f"type {re.split('[]?]', spelling)[-1]}") in members:
        yield from _required(named, members[named], {name: each for name, each in members.items() if name != named})
    elif spelling.endswith("()") and None not in inner.values():
        yield f"{path}: requires [{', '.join(sorted(name for name in inner if not inner[name][0].startswith('?')))}]"
        for name, field in inner.items():
            yield from _required(f"{path} {name}", field, members)


def commands():
    """Every program's commands, arguments and options, the words that those take, and what each command requires."""
    lines = set()
    for name in (folder.name for folder in (SOURCES / "Programs").iterdir()):
        completions = run(program(name), "--generate", "fish", text=True).stdout
        lines |= options_in(completions)
        for command in {name} | {line.partition(":")[0] for line in lines if line.startswith(f"{name} ")}:
            lines.add(requirements_in(command, run(program(name), *command.split()[1:], "--help", text=True).stdout))
    return lines


def options_in(completions):
    """From fish's completions, which list what the parser takes in a form that is easy to read."""
    lines = set()
    for line in re.findall(r"^complete .* -n .*", completions, re.MULTILINE):
        # Fish lets a backslash escape a quote within single quotes.
        words = shlex.split(line.replace("\\'", "'\\''"))
        flags = {word: following for word, following in zip(words, [*words[1:], None], strict=True) if word[0] == "-"}
        _, command, *position = shlex.split(flags["-n"])
        subject = f"--{flags['-l']}" if "-l" in flags else f"argument {int(position[0]) + 1}"
        lines.add(f"{command}: {subject}{' VALUE' * ('-r' in flags)}")
        if "-s" in flags:
            lines.add(f"{command}: {subject} is also -{flags['-s']}")
        choices = re.fullmatch(r"(?:\(\w+_list )?([\w -]+)\)?", flags.get("-a", ""))
        lines.update(f"{command}: {subject} may be {choice}" for choice in (choices[1].split() if choices else []))
    return lines


def requirements_in(command, help_text):
    usage = re.search(rf"^Usage: {command}(.*?)\n\n", help_text, re.MULTILINE | re.DOTALL)[1]
    usage = re.sub(r"\[[^]]*\]", "", usage)
    options = sorted(re.findall(r"--[\w-]+", usage))
    arguments = re.sub(r"--[\w-]+ +\S+", "", usage).split()
    return f"{command}: requires [{', '.join(['argument'] * len(arguments) + options)}]"


def routes(server):
    """What each listener allows, of all the paths that the sources spell. No route takes the method of the probe."""
    sources = "".join(path.read_text() for path in SOURCES.glob("Apps/**/*.swift"))
    lines = set()
    for path in set(re.findall(r'"(/[\w/:-]+)"', sources)):
        for listener, call in {"public": server.call, "admin": server.admin}.items():
            allowed = call("OPTIONS", path).headers.get("Allow", "")
            lines.update(f"{listener} {path} {method}" for method in re.findall(r"\w+", allowed))
    return lines
