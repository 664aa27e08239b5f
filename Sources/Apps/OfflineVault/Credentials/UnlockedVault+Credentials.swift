import POSIX

// Git sends a credential unasked, so a record serves its own scheme, host and port, unless its `scope` is `domain`.
extension UnlockedVault {
    private struct Credential {
        let record: String
        let isExact: Bool
        let user: SecretBytes
        let password: SecretBytes
    }

    /// The lines for git. Nil if no record serves.
    package func answer(_ request: CredentialRequest) throws -> SecretBytes? {
        guard let found: Credential = try credentials(for: request.name).first else { return nil }
        guard found.user.isOneLine, found.password.isOneLine else {
            throw VaultError.invalidArgument(
                reason: "'\(found.record)' holds a line break or a NUL, so git gets nothing")
        }
        let end: [UInt8] = Array("\n".utf8)
        let password: SecretBytes = SecretBytes(joining: Array("password=".utf8), found.password, end)
        return found.user.isEmpty ? password : SecretBytes(joining: Array("username=".utf8), found.user, end, password)
    }

    /// Git offers back what it was just given, which makes no second record.
    package func store(_ request: CredentialRequest) throws {
        guard let password: SecretBytes = request.password else { return }
        let user: SecretBytes = SecretBytes(copying: request.name.user)
        let known: Credential? = try credentials(for: request.name).first { $0.user == user }
        guard known?.password != password else { return }
        let own: String? = known.flatMap { $0.isExact ? $0.record : nil }
        try put([own ?? request.name.description: ["username": user, "password": password]])
    }

    /// A refusal by one host or path says nothing of a record that is another's, or whose password is newer.
    package func erase(_ request: CredentialRequest) throws {
        for found: Credential in try credentials(for: request.name)
        where found.isExact && (request.password ?? found.password) == found.password {
            try remove(found.record)
        }
    }

    /// The closest first: this host before its domain, and this path before none.
    private func credentials(for wanted: CredentialName) throws -> [Credential] {
        var ranks: [[Credential]] = [[], [], [], []]
        for entry: Entry in try entries() where entry.kind == .record {
            guard let name: CredentialName = CredentialName(entry.name), name.path.isEmpty || name.path == wanted.path
            else { continue }
            let (isOwnHost, isOwnPath): (Bool, Bool) = (name.origin == wanted.origin, name.path == wanted.path)
            guard try isOwnHost || (servesDomain(entry.name) && name.origin.sharesDomain(with: wanted.origin)),
                let password: SecretBytes = try text("password", in: entry.name)
            else { continue }
            let user: SecretBytes = try text("username", in: entry.name) ?? SecretBytes(copying: name.user)
            guard wanted.user.isEmpty || user.equalsInConstantTime(wanted.user) else { continue }
            ranks[(isOwnHost ? 0 : 2) + (isOwnPath ? 0 : 1)].append(
                Credential(record: entry.name, isExact: isOwnHost && isOwnPath, user: user, password: password))
        }
        return ranks.flatMap(\.self)
    }

    private func servesDomain(_ record: String) throws -> Bool {
        try text("scope", in: record)?.withoutSurroundingBlanks.withBytes {
            String(decoding: $0, as: UTF8.self).lowercased() == "domain"
        } ?? false
    }

    /// Without the line ending that `echo` or an editor leaves.
    private func text(_ field: String, in record: String) throws -> SecretBytes? {
        try reading { try $0.value(of: field, in: $0.object(named: record, as: .record)) }?.withoutTextFraming
    }
}
