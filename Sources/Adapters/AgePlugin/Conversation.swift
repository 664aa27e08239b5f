import AgeWire
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// The plugin's side of age's plugin protocol (c2sp.org/age-plugin). First age sends commands. Then the plugin does, and age
/// answers each.
package struct Conversation {
    /// For all that age sends, which is mostly a file's header. That has 140 bytes or so for each recipient.
    private static let inputLimit: Int = 4 << 20

    private var lines: LineReader
    private var room: Int = inputLimit
    private let output: Descriptor

    package init(input: Descriptor, output: Descriptor) {
        self.lines = LineReader(input)
        self.output = output
    }

    /// Calls `body` with each of age's commands, up to `done`.
    mutating func readCommands(_ body: (_ name: String?, _ arguments: [String], _ body: SecretBytes) -> Void) throws {
        while case let command = try receive(), command.words != ["done"] {
            body(command.words.first, Array(command.words.dropFirst()), command.body)
        }
    }

    /// Returns what age answered with `ok`, and nil after any other answer.
    @discardableResult
    mutating func send(_ command: Stanza) throws -> SecretBytes? {
        try output.write(command.text)
        let answer = try receive()
        return answer.words.first == "ok" ? answer.body : nil
    }

    /// `subject` is such as `recipient 0`, or `internal`.
    mutating func report(_ error: any Error, about subject: String...) throws {
        try send(Stanza(["error"] + subject, body: SecretBytes(copying: "\(error)".printable.utf8)))
    }

    mutating func requestSecret(_ question: String) throws -> SecretBytes? {
        try send(Stanza(["request-secret"], body: SecretBytes(copying: question.printable.utf8)))
    }

    func finish() throws { try output.write(Stanza(["done"]).text) }

    private mutating func receive() throws -> Stanza {
        try Stanza {
            let line = try lines.next(
                limit: room, tooLong: Stanza.Malformed("age has sent over \(Self.inputLimit >> 20) MiB"))
            room -= (line?.count ?? 0) + 1
            return line
        }
    }
}

/// Why a file cannot be encrypted or decrypted, in words that age shows.
struct Refusal: Error, CustomStringConvertible {
    let description: String

    init(_ description: String) { self.description = description }
}
