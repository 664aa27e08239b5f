import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystoreJSON
import KeystorePOSIX
import KeystoreText

/// What a command works with: its command line, the daemon, and its input and output.
struct Context {
    let invocation: Invocation

    var wantsJSON: Bool { invocation.has(.json) }

    /// Nil unless a person is there to ask: one who types the input or reads the output, and has not asked for JSON.
    var terminal: Terminal? {
        guard !wantsJSON, Descriptor.standardInput.isTerminal || Descriptor.standardOutput.isTerminal else {
            return nil
        }
        return Terminal().flatMap { $0.isInForeground ? $0 : nil }
    }

    var alias: String {
        get throws(UsageError) { try invocation.required(.alias) }
    }

    var uid: UInt32? {
        get throws(UsageError) { try invocation.value(.uid, expected: "a user's number, such as 1000") { UInt32($0) } }
    }

    /// A client that acts for `--owner` and on the key of `--id`, if the command has those options and they were given.
    func connect() throws(KeystoreError) -> Keystore {
        var keystore = try Keystore.connect()
        if let id = invocation[.id] { keystore = keystore.expecting(id: id.withoutSurroundingBlanks.lowercased()) }
        return invocation[.owner].map { keystore.acting(for: $0.withoutSurroundingBlanks) } ?? keystore
    }

    /// Prints a command's result in the form that was asked for.
    func report(_ value: some JSONEncodable, rows: @autoclosure () -> [[String]]) throws(SystemError) {
        try Descriptor.standardOutput.write(wantsJSON ? value.line : Table.text(rows()))
    }

    /// Prints the result of a call that returns nothing.
    func reportDone(_ sentence: String) throws(SystemError) {
        try report(JSON([:]), rows: [[sentence]])
    }

    func openInput() throws -> Descriptor {
        let path = invocation[Argument.input] ?? "-"
        try invocation.checkStandardInput(secrets: [.pinFile, .passcodeFile], data: [path])
        return try .input(path: path)
    }

    /// Commands call this before they use a key, so that no use is spent on a result that has nowhere to go.
    func openOutput(isBinary: Bool, isSecret: Bool = false) throws -> Output {
        let output = try Output(path: invocation[.output], isSecret: isSecret)
        if isBinary, output.descriptor.isTerminal { throw Failure.binaryOutput("the result is binary") }
        return output
    }
}

/// Rows in which several lines share one label.
func labelled(_ label: String, _ lines: [String]) -> [[String]] {
    lines.enumerated().map { [$0.offset == 0 ? label : "", $0.element] }
}
