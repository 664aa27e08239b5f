import CommandKit
import Glibc
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import OfflineVault

struct ShellCommand: Subcommand {
    private static let interval: Duration = .milliseconds(250)
    private static let lineLimit: Int = 2 << 20
    /// One more than any command has.
    private static let wordLimit: Int = 5
    private static let forms: [(verb: String, arguments: String, counts: ClosedRange<Int>)] = [
        ("put", " NAME FIELD [VALUE]", 2...3), ("get", " NAME FIELD", 2...2), ("list", " [NAME]", 0...1),
        ("rm", " NAME", 1...1), ("add-file", " NAME FILE", 2...2), ("cat", " NAME [OFFSET [LENGTH]]", 1...3),
        ("status", "", 0...0), ("synchronised", "", 0...0), ("help", "", 0...0), ("lock", "", 0...0),
        ("exit", "", 0...0),
    ]

    let declaration: Command = Command(
        "shell", summary: "Unlock once, and run commands until the vault locks",
        discussion: [
            "Each line of standard input is one of: " + forms.map { $0.verb + $0.arguments }.joined(separator: ", ")
                + ".",
            "Single or double quotes keep blanks in a word. On a terminal, put without a value asks for it without echo. 'synchronised' notes that you have brought the data up to date.",
            "It goes on after an error, and ends with the last error's status. The idle timeout, a device lock and the end of the lease end it with status 3.",
        ],
        options: [.idleTimeout, .yes] + Option.unlocking,
        examples: [Example("Stay unlocked for a minute at a time", "devicevault shell --idle-timeout 1m")])

    func run(_ context: Context) throws {
        let input = try context.input()
        let contents = try Contents(context)
        var status: ExitStatus = .done
        if !context.wantsJSON { context.invocation.tell("unlocked. 'help' lists the commands.") }
        var lines = LineReader(input)
        while let line = try next(of: &lines, from: input, while: contents.vault) {
            do {
                if input.isTerminal { try Terminal.whole(line, orPipeInto: "devicevault put") }
                guard try perform(ShellLine.words(of: line, limit: Self.wordLimit), on: contents) else { break }
            } catch {
                try checkUnlocked(contents.vault, input)
                let failure = Failure(error, otherwise: "Try again.")
                status = failure.status
                if context.wantsJSON {
                    try Descriptor.standardError.write(failure.json.line)
                } else {
                    context.invocation.tell(failure.line)
                }
            }
        }
        contents.vault.lock()
        if status != .done { status.exit() }
    }

    private func next(of lines: inout LineReader, from input: Descriptor, while vault: UnlockedVault) throws
        -> SecretBytes?
    {
        if input.isTerminal { try Descriptor.standardError.write("vault> ") }
        let tooLong = UsageError(
            "a line is too long: the limit is \(Self.lineLimit >> 20) MiB", nextStep: "Use add-file for more.")
        return try lines.next(limit: Self.lineLimit, tooLong: tooLong) {
            while try !Poll.wait(for: [(input, .input)], until: Clocks.monotonic + Self.interval)[0] {
                try checkUnlocked(vault, input)
            }
        }
    }

    private func checkUnlocked(_ vault: UnlockedVault, _ input: Descriptor) throws {
        let state = vault.state
        guard state != .unlocked else { return }
        if input.isTerminal {
            // A value that is half typed must not reach the user's own shell, and its history.
            tcflush(input.number, TCIFLUSH)
            try Descriptor.standardError.write("\n")
        }
        throw state == .stale ? VaultError.stale : state == .unenrolled ? .notEnrolled : .locked
    }

    /// Returns whether to go on. No message repeats a word that could be a misplaced value.
    private func perform(_ words: [SecretBytes], on contents: Contents) throws -> Bool {
        guard let first = words.first else { return true }
        guard
            let form = Self.forms.first(where: {
                first.equalsInConstantTime(Array($0.verb.utf8))
            })
        else { throw UsageError("that is not a command", nextStep: "Type 'help'.") }
        let misuse = UsageError(
            "\(form.verb) takes other arguments", nextStep: "Usage: \(form.verb)\(form.arguments)")
        guard form.counts.contains(words.count - 1) else { throw misuse }
        let texts = try words.dropFirst().prefix(form.verb == "put" ? 2 : 3).map(ShellLine.text)
        switch form.verb {
        case "put":
            guard words.count > 3 || Descriptor.standardInput.isTerminal else { throw misuse }
            try contents.vault.put(words.count > 3 ? words[3] : PutCommand.typedValue(), as: texts[1], in: texts[0])
        case "get": try contents.get(texts[1], in: texts[0], to: .standardOutput, endingLine: true)
        case "list": try contents.list(texts.first)
        case "rm":
            try RemoveCommand.confirm(texts[0], contents.context.invocation)
            try contents.vault.remove(texts[0])
        case "add-file":
            guard texts[1] != "-" else { throw misuse }
            try contents.add(.input(path: texts[1]), at: texts[1], as: texts[0])
        case "cat":
            let range = texts.dropFirst().compactMap(Contents.count)
            guard range.count == texts.count - 1 else { throw misuse }
            try contents.cat(texts[0], offset: range.first, length: range.dropFirst().first, to: .standardOutput)
        case "status":
            try checkUnlocked(contents.vault, .standardInput)
            try contents.context.report(JSON(["state": "unlocked"]), rows: [["unlocked"]])
        case "synchronised": try contents.vault.markSynchronised()
        case "help":
            let commands = Self.forms.map { $0.verb + $0.arguments }
            try contents.context.report(JSON(["commands": commands]), rows: commands.map { [$0] })
        default: return false
        }
        return true
    }
}
