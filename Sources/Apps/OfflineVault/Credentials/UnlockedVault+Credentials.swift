import KeystorePOSIX
import KeystoreText

// Git sends a credential unasked, so a record serves its own scheme, host and port, unless its `scope` is `domain`.
extension UnlockedVault {
    private struct Credential {
        let record: String
        let object: Object
        let isExact: Bool
        let user: SecretBytes
        let password: SecretBytes
    }

    /// The lines for git. Nil if no record serves.
    package func answer(_ request: CredentialRequest) throws -> SecretBytes? {
        guard let found = try reading({ try credentials(for: request.name, in: $0) }).first else {
            return nil
        }
        guard found.user.isOneLine, found.password.isOneLine else {
            throw VaultError.invalidArgument(
                reason: "'\(found.record)' holds a line break or a NUL, so git gets nothing")
        }
        let end = Array("\n".utf8)
        let password = SecretBytes(joining: Array("password=".utf8), found.password, end)
        return found.user.isEmpty ? password : SecretBytes(joining: Array("username=".utf8), found.user, end, password)
    }

    /// Git offers back what it was just given, which makes no second record.
    package func store(_ request: CredentialRequest) throws {
        guard let password = request.password else { return }
        let user = SecretBytes(copying: request.name.user)
        let known = try reading { try credentials(for: request.name, in: $0) }.first { $0.user == user }
        guard known?.password != password else { return }
        let own = known.flatMap { $0.isExact ? $0.record : nil }
        try put([own ?? request.name.description: ["username": user, "password": password]])
    }

    /// A refusal by one host or path says nothing of a record that is another's, or whose password is newer.
    package func erase(_ request: CredentialRequest) throws {
        try writing { index in
            for found in try credentials(for: request.name, in: index)
            where found.isExact && (request.password ?? found.password) == found.password {
                try index.delete(found.object)
            }
        }
    }

    /// The closest first: this host before its domain, and this path before none.
    private func credentials(for wanted: CredentialName, in index: Index) throws -> [Credential] {
        var ranks: [[Credential]] = [[], [], [], []]
        for entry in try index.entries() where entry.kind == .record {
            guard let name = CredentialName(entry.name), name.path.isEmpty || name.path == wanted.path else { continue }
            let object = try index.object(named: entry.name, as: .record)
            /// Without the line ending that `echo` or an editor leaves.
            func text(_ field: String) throws -> SecretBytes? {
                try index.value(of: field, in: object)?.withoutTextFraming
            }
            let isOwnHost = name.origin == wanted.origin
            let isOwnPath = name.path == wanted.path
            guard try isOwnHost || (Self.isDomain(text("scope")) && name.origin.sharesDomain(with: wanted.origin)),
                let password = try text("password")
            else { continue }
            let user = try text("username") ?? SecretBytes(copying: name.user)
            guard wanted.user.isEmpty || user.equalsInConstantTime(wanted.user) else { continue }
            ranks[(isOwnHost ? 0 : 2) + (isOwnPath ? 0 : 1)].append(
                Credential(
                    record: entry.name, object: object, isExact: isOwnHost && isOwnPath, user: user, password: password)
            )
        }
        return ranks.flatMap(\.self)
    }

    private static func isDomain(_ scope: SecretBytes?) -> Bool {
        scope?.withoutSurroundingBlanks.withBytes { String(decoding: $0, as: UTF8.self).lowercased() } == "domain"
    }
}
