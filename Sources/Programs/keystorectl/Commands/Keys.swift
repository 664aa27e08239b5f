import CommandKit
import KeystoreAPI
import KeystoreAttestation
import KeystoreClient
import KeystoreJSON
import KeystoreText
import KeystoreX509

struct ListCommand: Subcommand {
    let declaration: Command = Command(
        "list", summary: "List your keys", options: [.prefix, .owner],
        examples: [Example("Print the aliases alone", "keystorectl list --json | jq -r '.keys[].alias'")])

    func run(_ context: Context) throws {
        let heading = [
            "ALIAS", "ALGORITHM", "PURPOSE", "LEVEL", "CREATED", "POLICY", "RECOVERABLE", "USED", "ATTRIBUTES",
        ]
        var listing = Listing<Key>(
            context.wantsJSON ? .json(member: "keys", element: \.json) : .table(heading: heading, row: row))
        let prefix = context.invocation[.prefix]
        try context.connect().forEachPage(prefix: prefix) { try listing.add($0) }
        try listing.finish()
        if listing.isEmpty, !context.wantsJSON {
            Keystorectl.program.tell(
                prefix.map { "no alias starts with '\($0)'" }
                    ?? "there are no keys; 'keystorectl create ALIAS' makes one")
        }
    }

    private func row(of key: Key) -> [String] {
        let restrictions = key.policy.restrictions.map(\.dashed).joined(separator: ",")
        return [
            key.alias, key.algorithm.rawValue, key.purpose.rawValue, key.securityLevel.rawValue,
            Timestamp.format(key.created), key.invalidated ? "INVALIDATED" : restrictions.isEmpty ? "-" : restrictions,
            key.recoverable ? "yes" : "no", key.lastUsed.map(Timestamp.format) ?? "-",
            key.attributes.isEmpty ? "-" : key.attributes.keys.sorted().joined(separator: ","),
        ]
    }
}

struct ShowCommand: Subcommand {
    let declaration: Command = Command(
        "show", summary: "Describe a key, its policy and what enforces it", arguments: [.alias],
        options: [.id, .owner],
        examples: [Example("See whether a key is in the TPM", "keystorectl show release")])

    func run(_ context: Context) throws {
        let key = try context.connect().keyCheckingPCRs(context.alias)
        try context.report(
            key, rows: facts(of: key) + restrictions(of: key) + labelled("Protection", Protection(key: key).sentences))
    }

    private func facts(of key: Key) -> [[String]] {
        [
            ["Alias", key.alias], ["Owner", key.owner], ["ID", key.id], ["Algorithm", key.algorithm.rawValue],
            ["Purpose", key.purpose.rawValue], ["Level", key.securityLevel.rawValue], ["Origin", key.origin.rawValue],
            ["Recoverable", key.recoverable ? "yes" : "no"], ["Created", Timestamp.format(key.created)],
            ["Last used", key.lastUsed.map(Timestamp.format) ?? "no use is recorded"],
            ["Invalidated", key.invalidated ? "yes" : "no"],
        ]
            + labelled(
                "Certificates", (key.certificates ?? []).map { (try? Certificate(der: $0))?.title ?? "unreadable" })
            + labelled("Attributes", key.attributes.sorted { $0.key < $1.key }.map(abridged))
    }

    /// An attribute may hold a whole certificate, which `attribute show` prints.
    private func abridged(_ attribute: (key: String, value: String)) -> String {
        let start = attribute.value.unicodeScalars.prefix(60)
        return "\(attribute.key)=\(String(start))" + (start.count < attribute.value.unicodeScalars.count ? "…" : "")
    }

    private func restrictions(of key: Key) -> [[String]] {
        let policy = key.policy
        var rows: [[String]] = []
        func add(_ label: String, _ field: String, _ value: String?, left: String? = nil) {
            guard let value else { return }
            let enforcer = key.enforcedBy[field].map { " (enforced by: \($0))" } ?? ""
            rows.append([label, value + (left.map { ", \($0) left" } ?? "") + enforcer])
        }
        add("Accessibility", "accessibility", policy.accessibility.rawValue.dashed)
        add("Authentication", "authentication", policy.authentication.map(describe))
        add("PIN attempts", "pinAttempts", policy.pinAttempts?.description, left: key.pinAttemptsLeft?.description)
        add("Not before", "notBefore", policy.notBefore.map(Timestamp.format))
        add("Not after", "notAfter", policy.notAfter.map(Timestamp.format))
        add("Uses", "maxUses", policy.maxUses?.description, left: key.usesLeft?.description)
        add(
            "PCRs", "pcrs",
            policy.pcrs.map {
                $0.map(\.description).joined(separator: ",") + (key.pcrsChanged == true ? ", CHANGED" : "")
            })
        add("Lease", "lease", policy.lease?.subject, left: key.leaseSecondsLeft.map(TimeSpan.format))
        return rows + labelled("Restricted", key.restricted.map { [Timestamp.format($0)] } ?? [])
    }

    private func describe(_ authentication: Authentication) -> String {
        let seconds = authentication.validSeconds
        return authentication.methods.map(\.rawValue).joined(separator: " or ")
            + (seconds == 0 ? ", for each use" : ", valid for \(TimeSpan.format(seconds))")
    }
}

struct DeleteCommand: Subcommand {
    let declaration: Command = Command(
        "delete", summary: "Destroy a key",
        discussion: ["What the key sealed can no longer be opened. On a terminal it asks first."],
        arguments: [.alias], options: [.id, .owner, .yes],
        examples: [Example("Destroy a key", "keystorectl delete release")]
    )

    func run(_ context: Context) throws {
        var keystore = try context.connect()
        /// The alias may pass to another key while the user reads. A damaged key has no id.
        func warning() throws -> String {
            let key = try keystore.key(context.alias)
            if !key.id.isEmpty { keystore = keystore.expecting(id: key.id) }
            return key.recoverable
                ? "This destroys the key '\(key.alias)' and its copy. Only older kits and backups still hold it."
                : "This destroys the key '\(key.alias)' for good. What it sealed is lost."
        }
        try context.invocation.confirmOnTerminal(warning(), byTyping: "delete")
        try keystore.deleteKey(context.alias)
        try context.reportDone("Deleted the key '\(context.alias)'.")
    }
}
