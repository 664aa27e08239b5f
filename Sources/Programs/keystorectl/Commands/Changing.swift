import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystoreJSON
import KeystorePOSIX
import SSHAgent
import SecretMemory

struct RenameCommand: Subcommand {
    private static let newAlias: Argument = Argument("NEW_ALIAS", summary: "A name that no key of its owner has")

    let declaration: Command = Command(
        "rename", summary: "Give a key another name",
        discussion: [
            "The key, its id, its policy and its counts stay, and what it sealed still opens.",
            "The SSH agent signs anything with keys under ssh/, and the PKCS#11 token with those under pkcs11/. "
                + "So a key that has been attested cannot be moved there.",
        ],
        arguments: [.alias, newAlias], options: [.id, .owner],
        examples: [Example("Put a key aside", "keystorectl rename release release-2030")])

    func run(_ context: Context) throws {
        let alias = try context.alias
        let key = try context.connect().renameKey(alias, to: context.invocation.required(Self.newAlias))
        context.warnUnlessOffered(key)
        try context.report(key, rows: [["The key '\(alias)' is now '\(key.alias)'."]])
    }
}

struct RestrictCommand: Subcommand {
    let declaration: Command = Command(
        "restrict", summary: "Make a key's policy stricter, for good",
        discussion: [
            "What you do not name stays as it is. A change that would allow anything new is refused.",
            "The key's present gates must be passed first. On a terminal it also asks for confirmation.",
            "A change that ends the key, or its use with the SSH agent, always needs that or --yes.",
            "A backup from before still holds the key with its looser policy.",
        ],
        arguments: [.alias], options: Policy.options + [.passcodeFile, .reason, .id, .yes],
        examples: [
            Example("Have each use ask for a click", "keystorectl restrict release --authenticate presence"),
            Example(
                "Stop a key while the screen is locked", "keystorectl restrict release --accessibility when-unlocked"),
        ])

    func run(_ context: Context) throws {
        let invocation = context.invocation
        try invocation.checkStandardInput(secrets: [.pinFile, .passcodeFile])
        let anyKey = try context.connect()
        let key = try anyKey.key(context.alias)
        let keystore = anyKey.expecting(id: key.id)
        let changes = try Policy(invocation, completing: key.policy.authentication)
        guard !changes.json.members.isEmpty else {
            throw UsageError("no restriction is given", nextStep: "See 'keystorectl restrict --help'.")
        }
        let newPIN = try key.policy.pinAttempts == nil ? NewKey.pinSource(for: changes, invocation) : nil
        let use = try KeyUse(of: key, in: keystore, invocation)
        if let loss = Self.loss(of: key, by: changes) {
            guard invocation.has(.yes) || Descriptor.standardInput.isTerminal else {
                throw UsageError("the key '\(key.alias)' would \(loss)", nextStep: "If you mean that, add --yes.")
            }
            try invocation.confirm("The key '\(key.alias)' will \(loss).", byTyping: "restrict")
        } else {
            try invocation.confirmOnTerminal(
                "This makes the key '\(key.alias)' stricter for good. It cannot be undone.", byTyping: "restrict")
        }
        let firstPIN = try newPIN?.readNew("New PIN")
        let restricted = try use.perform { [needsTPMGuard = invocation.has(.requireTPMGuard)] pin, reason in
            try keystore.restrictKey(
                key.alias, to: changes, pin: pin ?? firstPIN, requireTPMGuard: needsTPMGuard, reason: reason)
        }
        if changes.pinAttempts != nil, restricted.enforcedBy["pinAttempts"] == .daemon {
            Keystorectl.program.warnOfDaemonGuard(for: "PINs")
        }
        let outcome =
            restricted.policy == key.policy
            ? "had that policy already." : "is stricter now. A backup from before still holds it as it was."
        try context.report(restricted, rows: [["The key '\(key.alias)' \(outcome)"]])
    }

    /// What a slip would cost for good. It completes "The key will …".
    private static func loss(of key: Key, by changes: Policy) -> String? {
        let spent = (key.policy.maxUses ?? 0) - (key.usesLeft ?? 0)
        if changes.notAfter ?? .max <= Clocks.wall { return "never work again, since that end is in the past" }
        if changes.maxUses ?? .max <= spent, spent > 0 { return "never work again, since it has spent that many uses" }
        guard changes.pinAttempts != nil, key.policy.pinAttempts == nil,
            key.alias.utf8.starts(with: KeyListing.prefix.utf8)
        else { return nil }
        return "never log in again, since the SSH agent cannot ask for a PIN"
    }
}
