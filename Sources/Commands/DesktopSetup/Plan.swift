import ChildProcess
import CommandKit
import KeystorePOSIX

/// What one step of `keystorectl setup` would do. Making a plan changes nothing.
package struct Plan {
    /// Empty if the step is done, or is left to the user.
    package var changes: [Change] = []
    /// What is so already, what is left alone and why, and what the user has to do.
    package var remarks: [String] = []

    package init(changes: [Change] = [], remarks: [String] = []) {
        self.changes = changes
        self.remarks = remarks
    }
}

/// One change, with the words that show it beforehand.
package struct Change {
    package let lines: [String]
    package let make: () throws -> Void

    package init(_ lines: [String], make: @escaping () throws -> Void) {
        self.lines = lines
        self.make = make
    }

    init(running words: [String]) {
        self.init(["Run: " + words.joined(separator: " ")]) { try Self.run(words) }
    }

    /// The program's own errors go to the user.
    static func run(_ words: [String]) throws {
        let status = try Child(words).wait()
        guard status != 0 else { return }
        throw Failure(
            cause: "'\(words.joined(separator: " "))' failed with status \(status)",
            nextStep: "Mend what it reports, and run 'keystorectl setup' again.")
    }
}
