import CommandKit
import Glibc
import KeystorePOSIX
import SecretMemory

/// A program that is to take this process's place, with secrets in its environment.
package struct Launch {
    /// What Linux allows one variable, with its name.
    private static let largestVariable: Int = 128 << 10

    private var variables: [(variable: String, secret: String)] = []
    private let words: [String]

    /// The secrets that it needs.
    package var names: [String] { variables.map(\.secret) }

    /// An assignment is `VAR=NAME`. Further ones may lead `words`, as with `env`.
    package init(assignments: [String], words: [String]) throws(UsageError) {
        let leading = words.prefix { $0.contains("=") }
        let rest = words.dropFirst(leading.count)
        self.words = Array(rest.dropFirst(!leading.isEmpty && rest.first == "--" ? 1 : 0))
        guard !self.words.isEmpty else { throw UsageError("COMMAND is missing", nextStep: "Put it after '--'.") }
        for assignment in assignments + leading {
            let parts = assignment.utf8.split(
                separator: UInt8(ascii: "="), maxSplits: 1, omittingEmptySubsequences: false
            )
            .map { String(decoding: $0, as: UTF8.self) }
            guard parts.count == 2, !parts[1].isEmpty, parts[0].first?.isNumber == false,
                parts[0].allSatisfy({ $0.isASCII && ($0.isLetter || $0.isNumber || $0 == "_") })
            else {
                throw UsageError(
                    "--env takes a variable of letters, digits and underscores, '=' and a secret's name",
                    nextStep: "Write it as in --env GH_TOKEN=forge.")
            }
            guard !variables.contains(where: { $0.variable == parts[0] }) else {
                throw UsageError("the variable \(parts[0]) is given twice", nextStep: "Keep the one that you mean.")
            }
            variables.append((parts[0], parts[1]))
        }
    }

    /// `values` are those of `names`. It returns only by failing.
    package func replaceProcess(with values: [SecretBytes]) throws {
        let entries = try zip(variables, values).map { assignment, value in
            let text = value.withBytes { $0.last == UInt8(ascii: "\n") } ? value.withoutLineEnding : value
            let entry = SecretBytes(joining: Array("\(assignment.variable)=".utf8), text, [UInt8(0)])
            guard !text.withBytes({ $0.contains(0) }), entry.count <= Self.largestVariable else {
                throw Failure(
                    cause:
                        "the secret '\(assignment.secret)' has a NUL byte or over 128 KiB, which no variable can hold",
                    nextStep: "Pipe it to the program with 'keystorectl secret get'.")
            }
            return entry
        }
        // The environment points into the entries, and so holds no copy of them.
        defer { withExtendedLifetime(entries) {} }
        for entry in entries {
            try systemCall("set a variable") {
                entry.withBytes {
                    $0.baseAddress.map { putenv(.init(mutating: $0.assumingMemoryBound(to: CChar.self))) } ?? -1
                }
            }
        }
        signal(SIGXFSZ, SIG_DFL)
        execvp(words[0], words.map { strdup($0) } + [nil])
        throw Failure(
            cause: SystemError("run \(words[0])").description, nextStep: "Check the program's name and its PATH.")
    }
}
