extension Option {
    package static let yes: Option = Option("yes", summary: "Do not ask for confirmation")
}

extension Invocation {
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
