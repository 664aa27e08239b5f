import KeystoreAPI
import SecretMemory

/// Aliases are the attributes of one record, so that moving one is a single step. Without it, `default` is `login`.
extension Keyring {
    /// No collection can have this name.
    private static let aliasRecord: String = prefix + ".aliases"

    func collection(at container: ObjectPath.Container) throws -> Collection? {
        try name(of: container).flatMap(collection(named:))
    }

    /// That collection may be gone.
    func name(of container: ObjectPath.Container) throws -> String? {
        switch container {
        case .named(let name): name
        case .alias(Self.session): Self.session
        case .alias(Self.login): Self.login
        case .alias(let alias): try aliases().names[alias].flatMap { $0.isPathElement ? $0 : nil }
        }
    }

    /// Nil removes it.
    func setAlias(_ alias: String, to collection: String?) throws {
        guard try name(of: .alias(alias)) != collection else { return }
        try Self.checkCanSet(alias)
        var (names, isStored) = try aliases()
        names[alias] = collection
        let change = SecretChange(value: isStored ? nil : SecretBytes(copying: []), attributes: names)
        try stored.set(Self.aliasRecord, change, policy: isStored ? nil : policy, expect: isStored ? .present : .absent)
    }

    static func checkCanSet(_ alias: String) throws {
        guard alias.isPathElement, alias != session, alias != login else {
            throw ServiceError(
                .invalidArguments,
                "An alias has up to 56 letters, digits and underscores. 'login' and 'session' are fixed.")
        }
    }

    private func aliases() throws -> (names: SecretAttributes, isStored: Bool) {
        guard let record = try stored.describe(Self.aliasRecord) else {
            return (SecretAttributes([Names.defaultAlias: Self.login]), false)
        }
        // A guess could send a browser to a collection that lacks its key.
        guard !record.damaged else { throw KeystoreError.secretDamaged(name: record.name) }
        return (record.exactAttributes, true)
    }
}
