"""A new restriction, method, key type or operation does not compile until every decision handles it.

Each test gives a copy of the core a dummy case, and has the compiler say where that is not handled.
"""

import re
import shutil

import pytest

from support.programs import CHECKOUT, run

BUILD = CHECKOUT / ".build/debug"
PLACES = {
    "the gate": ("Gate/",),
    "enforcedBy": ("Records/EnforcedBy.swift",),
    "the engines": ("Engines/", "TPMBackend/"),
    "attestation": ("Attestation/",),
    "the audit": ("Audit/",),
}


def swiftc(module, folder, *arguments):
    """The compiler's run on a module's sources. Modules beside that folder come before those of the build."""
    system = CHECKOUT / "Sources/System"
    maps = [*system.glob("*/module.modulemap"), *BUILD.glob("C*.build/module.modulemap")]
    return run(
        *("swiftc", "-swift-version", "6", "-parse-as-library", "-wmo", "-module-name", module),
        *(
            "-package-name",
            re.sub(r"\W", "_", CHECKOUT.name.lower()),
            "-module-cache-path",
            BUILD.resolve() / "ModuleCache",
        ),
        *("-I", folder.parent, "-I", BUILD / "Modules"),
        *(word for path in maps for word in ("-Xcc", f"-fmodule-map-file={path}")),
        *sorted(folder.rglob("*.swift")),
        *arguments,
        check=False,
        text=True,
    )


@pytest.mark.parametrize("name", ["Restriction", "Method", "KeyType", "Operation"])
def test_a_dummy_case_fails_to_compile_in_every_place_that_decides(name, tmp_path):
    core, backend = (
        shutil.copytree(CHECKOUT / "Sources/Daemon" / module, tmp_path / module)
        for module in ["KeystoreCore", "TPMBackend"]
    )
    model = core / f"Model/{name}.swift"
    text, count = re.subn(rf"(enum {name}:.*\{{\n)", r"\1    case dummy\n", model.read_text())
    assert count == 1
    model.write_text(text)

    # Without the bodies of its functions the core still makes a module, against which the backend can be checked.
    bodiless = ["-Xfrontend", "-experimental-skip-all-function-bodies", "-o", tmp_path / "KeystoreCore.swiftmodule"]
    made = swiftc("KeystoreCore", core, "-emit-module", *bodiless)
    assert made.returncode == 0, made.stderr
    output = swiftc("KeystoreCore", core, "-typecheck").stderr + swiftc("TPMBackend", backend, "-typecheck").stderr

    errors = re.findall(rf"^{re.escape(str(tmp_path))}/(?:KeystoreCore/)?(\S+?):\d+:\d+: error: (.*)", output, re.M)
    assert {message for _, message in errors} == {"switch must be exhaustive"}, output
    assert {place for place, paths in PLACES.items() for file, _ in errors if file.startswith(paths)} == PLACES.keys()
