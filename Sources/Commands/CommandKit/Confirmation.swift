import KeystorePOSIX

extension Option {
    package static let yes: Option = Option("yes", summary: "Do not ask for confirmation")
}

extension Invocation {
    /// The same as `confirm` where a user sits at standard input. A script's command goes ahead, as `rm` does.
    package func confirmOnTerminal(_ warning: @autoclosure () throws -> String, byTyping word: String) throws {
        guard !has(.yes), Descriptor.standardInput.isTerminal, Terminal() != nil else { return }
        try confirm(warning(), byTyping: word)
    }

    /// Returns only after `--yes`, or after the user has typed `word` on the terminal.
    package func confirm(_ warning: String, byTyping word: String) throws {
        guard !has(.yes) else { return }
        guard let terminal = Terminal() else {
            throw UsageError("this needs a confirmation, and there is no terminal to ask on", nextStep: "Add --yes.")
        }
        guard try terminal.confirm(warning, byTyping: word) else {
            throw Failure(
                "NotConfirmed", cause: "not confirmed, so nothing was changed",
                nextStep: "To go on, run it again and type '\(word)'.")
        }
    }
}
