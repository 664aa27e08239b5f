import CommandKit
import KeystoreCommands
import KeystorePOSIX
import OfflineVault

// Asking for secrets. The vault calls for each only once it could be of use, so a stale one asks nothing.
extension Context {
    /// `purpose` says why, where the user did not run this program themselves.
    func secret(of factor: Factor, for vault: Vault, purpose: String? = nil) throws -> SecretBytes {
        guard let file = factor.file else { return try Vault.noSecret() }
        let isTyped = factor == .password && !invocation.has(file)
        let name = isTyped ? try vault.status().passwordKind.words : factor.words
        return try secret(
            "the vault's \(name)", from: file, purpose: purpose ?? "Unlock the vault in \(vault.folder).",
            showsPurpose: purpose != nil)
    }

    /// `alternative` may name the file too, in a command that has no other use for it.
    func newSecret(_ name: String, from usual: Option, or alternative: Option? = nil) throws -> SecretBytes {
        let file = try newSecretFile(usual, or: alternative)
        let purpose = "Choose a new \(name) for the vault."
        let first = try secret("the new \(name)", from: file, purpose: purpose)
        // A file may be a pipe, which gives its secret once.
        let isTyped = invocation[file].map { $0 == "-" && Descriptor.standardInput.isTerminal } ?? true
        guard try !isTyped || secret("the new \(name), again", from: file, purpose: purpose) == first else {
            throw Failure(
                "NoSecret", cause: "the two entries differ, so nothing was changed", nextStep: "Run the command again.")
        }
        return first
    }

    /// `name` is what messages call it, such as "the record's PIN".
    func secret(_ name: String, from file: Option, purpose: String, showsPurpose: Bool = false) throws -> SecretBytes {
        let label = name.dropFirst("the ".count).prefix(1).uppercased() + name.dropFirst("the ".count + 1)
        guard !invocation.has(file), let pinentry = try pinentry() else {
            let source = try SecretSource(file, in: invocation, for: name)
            if showsPurpose, case .terminal(let terminal) = source { try terminal.show([purpose]) }
            return try source.read(label)
        }
        guard case .given(let secret) = try pinentry.readSecret("\(label):", explainedBy: [purpose]) else {
            throw Failure(
                "NoSecret", cause: "nothing was typed, so nothing was done", nextStep: "Run the command again.")
        }
        return secret
    }

    private func newSecretFile(_ usual: Option, or alternative: Option?) throws(UsageError) -> Option {
        guard let alternative, invocation.has(alternative) else { return usual }
        guard !invocation.has(usual) else {
            throw UsageError(
                "\(usual.spelling) and \(alternative.spelling) mean the same here", nextStep: "Give one of them.")
        }
        return alternative
    }

    /// The one that was named, or else the system's if there is a display and no terminal.
    private func pinentry() throws(UsageError) -> Pinentry? {
        guard let name = invocation[.pinentry] else {
            return Desktop().hasDisplay && Terminal() == nil ? Pinentry(usualOn: Desktop()) : nil
        }
        return try Pinentry(named: name)
    }
}
