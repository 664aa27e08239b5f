import CommandKit
import Foundation
import Testing

/// Text that means something to roff or to a shell.
private let awkward = #".so it's "a" \fB [b]: $(c) `d` ~e ^f -g é"#

private let tool = Program(
    version: "1.2",
    root: Command(
        "odd-tool", summary: "Do things", discussion: [awkward, "'br stays"], examples: [],
        subcommands: [
            Command(
                "paint", summary: awkward,
                arguments: [Argument("SHADE", kind: .choice(["light", "dark"]), summary: awkward)],
                options: [Option("colour", value: "C", kind: .choice(["red"]), summary: awkward)],
                examples: [Example("Paint", "odd-tool paint 'light' --colour red")])
        ]))

private func generated(_ what: String, for program: Program = tool) throws -> String {
    let text: String? = if case .show(let text) = try program.parse(["--generate", what]) { text } else { nil }
    return try #require(text)
}

/// What the command prints, warnings included, when it is given the text.
private func output(of command: [String], given text: String) throws -> String {
    let (process, input, output) = (Process(), Pipe(), Pipe())
    process.executableURL = URL(filePath: "/usr/bin/env")
    process.arguments = ["LC_ALL=C.UTF-8"] + command
    (process.standardInput, process.standardOutput, process.standardError) = (input, output, output)
    try process.run()
    try input.fileHandleForWriting.write(contentsOf: Data(text.utf8))
    try input.fileHandleForWriting.close()
    let printed = String(decoding: try output.fileHandleForReading.readToEnd() ?? Data(), as: UTF8.self)
    process.waitUntilExit()
    #expect(process.terminationStatus == 0, "\(printed)")
    return printed
}

@Test func groffPrintsAwkwardTextAsItWasWritten() throws {
    let page = try output(of: ["groff", "-man", "-Tutf8", "-ww", "-P-cbou", "-rLL=200n"], given: generated("man"))
    #expect(page.components(separatedBy: awkward).count - 1 == 4)
    #expect(page.contains("'br stays"))
    #expect(page.contains("odd-tool paint 'light' --colour red"))
    #expect(!page.contains("warning"))
}

@Test(arguments: ["bash", "zsh", "fish"])
func aShellReadsCompletionsWithAwkwardText(shell: String) throws {
    #expect(try output(of: [shell, "-n"], given: generated(shell)) == "")
}

@Test func fishShowsAnAwkwardSummaryAsItWasWritten() throws {
    let script = try generated("fish") + "complete -C 'odd-tool pa'\n"
    #expect(try output(of: ["fish", "--no-config"], given: script) == "paint\t\(awkward)\n")
}

@Test func aProgramMayChooseItsManualSection() throws {
    #expect(try generated("man").hasPrefix(#".TH "ODD\-TOOL" 1 "#))
    let server = Program(version: "1", manualSection: 8, root: tool.root)
    #expect(try generated("man", for: server).hasPrefix(#".TH "ODD\-TOOL" 8 "#))
}

@Test(arguments: [["--generate"], ["--generate", "tcsh"], ["paint", "light", "--generate", "man"]])
func generateIsRefusedWithoutAKnownFormatOrAfterACommand(words: [String]) {
    #expect(throws: UsageError.self) { try tool.parse(words) }
}
