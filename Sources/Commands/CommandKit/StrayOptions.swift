extension Invocation {
    /// For options that would otherwise have no effect. `words` completes "… goes only with".
    package func refuse(_ options: [Option], unless holds: Bool, _ words: String) throws(UsageError) {
        guard !holds, let stray = options.first(where: has) else { return }
        throw UsageError("\(stray.spelling) goes only with \(words)", nextStep: "Use that, or leave it out.")
    }
}
