import CommandKit
import Testing

private let json = Option("json", summary: "Print JSON")
private let output = Option("output", short: "o", value: "FILE", kind: .file, summary: "Write here")
private let format = Option(
    "format", value: "F", kind: .choice(["pem", "hmacSha256"]), default: "pem", summary: "Form")
private let methods = Option("methods", value: "M", kind: .choices(["pin", "finger"]), summary: "Ways")
private let signature = Option("signature", value: "FILE", isRequired: true, summary: "The signature")
private let alias = Argument("ALIAS", summary: "The key")
private let file = Argument("FILE", kind: .file, isRequired: false, summary: "The input")

private let tool = Program(
    version: "1.2",
    root: Command(
        "tool", summary: "Do things", options: [json], examples: [Example("Sign", "tool sign a")],
        subcommands: [
            Command(
                "sign", summary: "Sign a file", discussion: [String(repeating: "Many words. ", count: 30)],
                arguments: [alias, file], options: [output, format, methods],
                examples: [Example("Sign a release", "tool sign release a.tar")]),
            Command("verify", summary: "Verify", options: [signature], examples: []),
            Command(
                "passcode", summary: "Passcodes", examples: [],
                subcommands: [Command("set", summary: "Set one", examples: [])]),
        ]))

private func parse(_ line: String, _ program: Program) throws(UsageError) -> Parsed {
    try program.parse(line.split(separator: " ").map(String.init))
}

private func invocation(_ line: String, _ program: Program = tool) throws -> Invocation {
    let found: Invocation? = if case .run(let invocation) = try parse(line, program) { invocation } else { nil }
    return try #require(found)
}

private func shown(_ line: String) throws -> String {
    guard case .show(let text) = try parse(line, tool) else { return "" }
    return text
}

@Test(arguments: ["sign a --output x=y", "sign --output=x=y a", "sign -o x=y a", "sign a -ox=y"])
func everySpellingOfAnOptionGivesItsValue(line: String) throws {
    let parsed = try invocation(line)
    #expect(parsed[output] == "x=y")
    #expect(parsed[alias] == "a")
    #expect(parsed[file] == nil)
}

@Test(arguments: ["--json passcode set", "passcode --json set", "passcode set --json"])
func aGlobalOptionGoesAnywhere(line: String) throws {
    let parsed = try invocation(line)
    #expect(parsed.path == ["passcode", "set"])
    #expect(parsed.has(json))
}

@Test func twoDashesEndTheOptions() throws {
    let parsed = try invocation("sign -- --help -")
    #expect(parsed[alias] == "--help")
    #expect(parsed[file] == "-")
}

@Test func choicesComeBackAsDeclared() throws {
    #expect(try invocation("sign a")[format] == "pem")
    #expect(try !invocation("sign a").has(format))
    #expect(try invocation("sign a --format HMACSHA256")[format] == "hmacSha256")
    #expect(try invocation("sign a --methods Finger,\tpin,pin")[methods] == "finger,pin")
}

@Test func aValueMayStartWithACombiningMark() throws {
    #expect(try invocation("sign a --output=\u{301}x")[output] == "\u{301}x")
}

@Test func aProgramNeedsNoSubcommands() throws {
    let daemon = Program(version: "1", root: Command("daemon", summary: "Serve", options: [output], examples: []))
    #expect(try invocation("", daemon).path.isEmpty)
    #expect(try invocation("-o x", daemon)[output] == "x")
    #expect(throws: UsageError.self) { try parse("help", daemon) }
}

@Test(arguments: [
    ("", "a command is missing", "tool --help"),
    ("passcode", "a command is missing", "tool passcode --help"),
    ("sing a", "'sing' is not a command", "Did you mean 'sign'?"),
    ("passcode ste", "'ste' is not a command", "Did you mean 'set'?"),
    ("frobnicate", "'frobnicate' is not a command", "tool --help"),
    ("sign a --fromat=pem", "'--fromat' is not an option", "Did you mean '--format'?"),
    ("sign a -output x", "'-output' is not an option", "Did you mean '--output'?"),
    ("--format pem sign a", "'--format' is not an option", "after the command"),
    ("sign a --format pen", "'pen' is not a valid value for --format", "Did you mean 'pem'?"),
    ("sign a --methods pin,", "'' is not a valid value", "pin, finger"),
    ("sign a --output", "--output needs a value", "--output=FILE"),
    ("sign a --output --json", "--output needs a value", "--output=FILE"),
    ("sign a --output=", "--output is empty", "path"),
    ("sign a -o x -o y", "--output is given twice", "Keep"),
    ("sign a --json=no", "--json takes no value", "--help"),
    ("sign", "ALIAS is missing", "tool sign ALIAS [FILE]"),
    ("sign a b password=secret", "unexpected argument 'password=…'", "tool sign ALIAS [FILE]"),
    ("sign a b c", "unexpected argument 'c'", "tool sign ALIAS [FILE]"),
    ("verify", "--signature is missing", "--signature FILE"),
])
func aFaultyLineGetsItsCauseAndANextStep(line: String, cause: String, nextStep: String) throws {
    let error = try #require(throws: UsageError.self) { try parse(line, tool) }
    #expect(error.cause.contains(cause))
    #expect(error.nextStep.contains(nextStep))
}

@Test(arguments: ["sign --help", "sign a -h --nonsense", "help sign", "--help sign"])
func helpDescribesTheCommandWithinEightyColumns(line: String) throws {
    let text = try shown(line)
    for part in ["Usage: tool sign ALIAS [FILE]", "-o, --output FILE", "(default: pem)", "--json", "tool sign release"]
    {
        #expect(text.contains(part))
    }
    #expect(text.split(separator: "\n").allSatisfy { $0.count <= 80 })
}

@Test func theVersionNeedsNoCommand() throws {
    #expect(try shown("--version") == "tool 1.2\n")
}
