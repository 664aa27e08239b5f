"""The interfaces that programs use, against Tests/Compatibility/baselines, and that the comparison sees changes."""

import pytest

from support import interfaces
from support.programs import program, run


def test_the_swift_api_is_as_recorded():
    interfaces.assert_matches(interfaces.recorded("swift"), interfaces.swift_api())


def test_every_public_enum_can_gain_a_case():
    closed = [line for line in interfaces.recorded("swift") if "closed over" in line and "[]" not in line]
    protocols = ["KeystoreAPI.Term", "KeystoreClient.FolderLocated", "KeystoreClient.ServerLocated"]
    assert sorted(line.partition(":")[0] for line in closed) == protocols


# The value types that are not Codable, and why.
NOT_CODABLE = {
    "holds a secret": {"SecretBytes", "FileKey", "NewPIN", "PasscodeProof", "Invitation"},
    "stands for a connection or a file": {"Keystore", "Account", "Vault", "OpenDocument", "Watch.AsyncIterator"},
    "is an error, whose cases change": {"KeystoreError", "DeviceBindingError", "VaultError", "SealedStreamError"},
    "has no values": {"SealedStream"},
}
# The calls that can throw and have no async form, and why.
NOT_ASYNC = {
    "only computes": {
        "SecretBytes.init(count:fill:)",
        "SecretBytes.withUnsafeBytes(_:)",
        "FileKey.init()",
        "FileKey.init(bytes:)",
        "NewPIN.init(_:minimumDigits:)",
    },
    "only resolves a path": {"Vault.init(folder:keystore:)", "FolderLocated.init(folder:keystore:)"},
}


def lapses(graphs):
    """Each public declaration that falls short, with what it lacks. Whatever can throw is taken to block."""
    symbols = {identifier: symbol for found, _ in graphs for identifier, symbol in found.items()}
    conformances = {(each["source"], each.get("targetFallback")) for _, relations in graphs for each in relations}
    names = {identifier: ".".join(symbol["pathComponents"]) for identifier, symbol in symbols.items()}

    def says(identifier, word):
        return {"kind": "keyword", "spelling": word} in symbols[identifier]["declarationFragments"]

    awaited = {name for identifier, name in names.items() if says(identifier, "async")}
    for identifier, name in names.items():
        kind = symbols[identifier]["kind"]["identifier"]
        # What the compiler writes has no place in the source.
        if "location" not in symbols[identifier]:
            continue
        if "docComment" not in symbols[identifier]:
            yield name, "a doc comment"
        if kind in ("swift.struct", "swift.enum"):
            for protocol in ["Sendable", "Encodable", "Decodable"]:
                if (identifier, f"Swift.{protocol}") not in conformances:
                    yield name, protocol
        is_call = kind not in ("swift.typealias", "swift.struct") and not name.endswith(("init(from:)", "encode(to:)"))
        if is_call and says(identifier, "throws") and name not in awaited:
            yield name, "an async form"


def test_the_swift_api_is_documented_sendable_codable_and_async():
    graphs = [interfaces.symbol_graph(name, *interfaces.module_options()) for name in interfaces.public_modules()]
    excused = {(name, each) for name in set.union(*NOT_CODABLE.values()) for each in ["Encodable", "Decodable"]}
    excused |= {(name, "an async form") for name in set.union(*NOT_ASYNC.values())}
    assert set(lapses(graphs)) == excused


def test_each_lapse_of_a_swift_api_is_seen(tmp_path):
    (tmp_path / "sample.swift").write_text(
        """
        /// Sound.
        public enum Sound: String, Codable, Sendable {
            /// A case.
            case one
            /// Blocks.
            public func wait() throws {}
            /// Does not.
            public func wait() async throws {}
        }
        /// Not sound.
        public struct Lax: CustomStringConvertible {
            public var description: String { "" }
            /// Blocks.
            public func wait() throws {}
        }
        """
    )
    run("swiftc", "-emit-module", "-module-name", "Sample", "sample.swift", cwd=tmp_path, timeout=300)
    assert set(lapses([interfaces.symbol_graph("Sample", "-I", tmp_path)])) == {
        ("Lax", "Sendable"),
        ("Lax", "Encodable"),
        ("Lax", "Decodable"),
        ("Lax.description", "a doc comment"),
        ("Lax.wait()", "an async form"),
    }


def test_the_varlink_interfaces_are_as_recorded(file_daemon):
    served = interfaces.varlink_descriptions(file_daemon.client)
    interfaces.assert_matches(interfaces.recorded("varlink"), interfaces.varlink(served))


def test_the_commands_are_as_recorded():
    interfaces.assert_matches(interfaces.recorded("commands"), interfaces.commands())


def test_the_routes_are_as_recorded(sqlite_server):
    interfaces.assert_matches(interfaces.recorded("routes"), interfaces.routes(sqlite_server))


def test_a_route_that_a_listener_lacks_is_missed(sqlite_server):
    sqlite_server.admin_url = sqlite_server.url
    with pytest.raises(AssertionError, match="(?s)gone or changed.*admin /metrics GET"):
        interfaces.assert_matches(interfaces.recorded("routes"), interfaces.routes(sqlite_server))


def assert_judged(describe, text, old, new, breaks):
    """An edit either loses a line, or only adds some, which must then be recorded."""
    assert old in text
    with pytest.raises(AssertionError, match="gone or changed" if breaks else "^These are new"):
        interfaces.assert_matches(describe(text), describe(text.replace(old, new)))


SWIFT_EDITS = {
    "hidden": ("public func f() {}", "func f() {}", True),
    "renamed label": ("public func f(a: Int) {}", "public func f(b: Int) {}", True),
    "lost default": ("public func f(a: Int = 0) {}", "public func f(a: Int) {}", True),
    "throws": ("public func f() {}", "public func f() throws {}", True),
    "lost setter": ("public var a: Int", "public internal(set) var a: Int", True),
    "lost conformance": ("public struct T: Hashable {}", "public struct T: Equatable {}", True),
    "payload": ("public enum E { case a(Int) }", "public enum E { case a(Int, Int) }", True),
    "case of a closed enum": ("public enum E { case a }", "public enum E { case a, b }", True),
    "requirement": ("public protocol P {}", "public protocol P { func f() }", True),
    "case": ("@nonexhaustive public enum E { case a }", "@nonexhaustive public enum E { case a, b }", False),
    "overload": ("public init() {}", "public init() {}; public init(a: Int) {}", False),
}


@pytest.fixture(scope="module")
def swift_samples(tmp_path_factory):
    """The declarations before and after all edits, each of which has a struct to itself."""
    folder, found = tmp_path_factory.mktemp("swift"), []
    for side in [0, 1]:
        structs = [f"public struct S{n}_ {{ {edit[side]} }}\n" for n, edit in enumerate(SWIFT_EDITS.values())]
        (folder / "sample.swift").write_text("".join(structs))
        run("swiftc", "-emit-module", "-module-name", "Sample", "sample.swift", cwd=folder, timeout=300)
        found.append(interfaces.declarations("Sample", "-I", folder))
    return found


@pytest.mark.parametrize("edit", SWIFT_EDITS)
def test_a_change_of_swift_declarations_is_judged(swift_samples, edit):
    start = f"Sample.S{list(SWIFT_EDITS).index(edit)}_"
    before, after = ({line for line in side if line.startswith(start)} for side in swift_samples)
    with pytest.raises(AssertionError, match="gone or changed" if SWIFT_EDITS[edit][2] else "^These are new"):
        interfaces.assert_matches(before, after)


VARLINK = """interface org.example.Sample
# A comment (with: marks)
type Terms (level: (low, high), inner: ?[](depth: int))
type Thing (name: string, sizes: [string][]int)
method Make(name: string, terms: ?Terms) -> (thing: Thing)
method Ping() -> ()
error Taken(name: string)
"""


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ("method Ping() -> ()", "", True),
        ("error Taken(name: string)", "error Taken()", True),
        ("(low, high)", "(low)", True),
        ("[string][]int", "[string]int", True),
        ("thing: Thing", "thing: ?Thing", True),
        ("terms: ?Terms", "terms: Terms", True),
        ("Ping()", "Ping(loudly: bool)", True),
        ("Terms (", "Terms (limit: int, ", True),
        ("depth: int", "depth: int, width: int", True),
        ("Ping()", "Ping(loudly: ?bool)", False),
        ("Terms (", "Terms (limit: ?int, ", False),
        ("Thing (", "Thing (id: int, ", False),
        ("(low, high)", "(low, middle, high)", False),
        ("error Taken", "error Busy()\nerror Taken", False),
    ],
)
def test_a_change_of_a_varlink_interface_is_judged(old, new, breaks):
    assert_judged(lambda text: interfaces.varlink([text]), VARLINK, old, new, breaks)


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ("-l if-absent", "-l if-missing", True),
        ("-l if-absent", "-l if-absent -r", True),
        (" -s o ", " ", True),
        ("-a doctor", "-a examine", True),
        ("pem der", "pem", True),
        ("_list passcode ", "_list ", True),
        ("pem der", "pem cose der", False),
    ],
)
def test_a_change_of_a_command_is_judged(old, new, breaks):
    completions = run(program("keystorectl"), "--generate", "fish", text=True).stdout
    assert_judged(interfaces.options_in, completions, old, new, breaks)


@pytest.mark.parametrize("new", ["ALIAS SIZE [OPTIONS]", "ALIAS --size N [OPTIONS]"])
def test_a_command_that_comes_to_require_more_is_judged(new):
    text = run(program("keystorectl"), "create", "--help", text=True).stdout
    assert_judged(
        lambda each: {interfaces.requirements_in("keystorectl create", each)}, text, "ALIAS [OPTIONS]", new, True
    )
