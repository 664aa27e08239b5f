import KeystoreCryptography
import KeystorePOSIX
import KeystoreText

// Git sends a credential unasked, so a record serves its own scheme, host, port and path. If its `scope` is `domain`, it
// also serves the other hosts of its domain, each until that refuses its password.
extension UnlockedVault {
    private struct Match {
        let name: String
        let object: Object
        let isOwnHost: Bool
        let credential: Credential

        /// This host comes before its domain, and a password that holds before one that has expired.
        var rank: Int { (isOwnHost ? 0 : 2) + (credential.hasExpired ? 1 : 0) }
    }

    /// A longer user name might not fit in a record's name.
    private static let longestUserInName: Int = 128

    /// The lines for git, and their receipts. Nil if no record serves.
    package func answer(_ request: CredentialRequest) throws -> (lines: SecretBytes, receipts: [[UInt8]])? {
        try reading { index in
            guard let found = try matches(for: request, in: index).first else { return nil }
            let credential = found.credential.usable
            guard credential.values.values.allSatisfy(\.isOneLine) else {
                throw VaultError.invalidArgument(
                    reason: "'\(found.name)' holds a line break or a NUL, so git gets nothing")
            }
            return (credential.lines, try credential.receipts(for: request, in: index.file))
        }
    }

    /// Git offers back what it was just given, which makes no second record.
    package func store(_ request: CredentialRequest) throws {
        let new = request.credential
        func isKnown(_ found: Match) -> Bool {
            !found.credential.hasExpired && new.values.allSatisfy { found.credential.values[$0.key] == $0.value }
        }
        guard try reading({ try matches(for: request, in: $0).first.map(isKnown) }) != true else { return }
        try writing { index in
            let own = try matches(for: request, in: index).first(where: \.isOwnHost)
            let object = try index.record(named: own?.name ?? Self.newName(for: request))
            // An older git drops the extras that it does not know, so they stay for as long as their password does.
            if own?.credential.usable.password != new.password {
                for field in Credential.extras { try index.remove(field: field, from: object) }
            }
            try index.set(new.values, in: object)
        }
    }

    /// A refusal says nothing of a password that is newer, nor of what other hosts accept.
    package func erase(_ request: CredentialRequest) throws {
        try removing { index in
            for found in try matches(for: request, in: index) {
                guard let password = found.credential.password, request.credential.password ?? password == password
                else { continue }
                if found.isOwnHost {
                    try index.delete(found.object)
                } else {
                    try index.set([Self.refusalField(of: request): Self.digest(of: password)], in: found.object)
                }
            }
        }
    }

    /// The best first, and otherwise in byte order of name.
    private func matches(for request: CredentialRequest, in index: Index) throws -> [Match] {
        var matches: [Match] = []
        try index.forEachEntry { entry in
            guard entry.kind == .record, let name = CredentialName(entry.name), name.path == request.path else {
                return
            }
            let object = try index.object(named: entry.name, as: .record)
            /// Without the line ending that `echo` or an editor leaves.
            func text(_ field: String) throws -> SecretBytes? {
                try index.value(of: field, in: object)?.withoutTextFraming
            }
            let isOwnHost = name.origin == request.origin
            guard try isOwnHost || (Self.isDomain(text("scope")) && name.origin.sharesDomain(with: request.origin))
            else { return }
            var credential = Credential(values: name.user.isEmpty ? [:] : ["username": SecretBytes(copying: name.user)])
            for field in Credential.fields { credential.values[field] = try text(field) ?? credential.values[field] }
            guard let password = credential.password,
                request.credential.user.map({ $0 == credential.user ?? SecretBytes(copying: []) }) ?? true,
                try isOwnHost || text(Self.refusalField(of: request)) != Self.digest(of: password)
            else { return }
            matches.append(Match(name: entry.name, object: object, isOwnHost: isOwnHost, credential: credential))
        }
        return matches.sorted { $0.rank == $1.rank ? $0.name.precedes($1.name) : $0.rank < $1.rank }
    }

    /// Names are listed and appear in errors, so a token gets a stand-in.
    private static func newName(for request: CredentialRequest) throws -> String {
        let credential = request.credential
        let isShown = !credential.isUserSecret && credential.user?.count ?? 0 <= longestUserInName
        let user = try isShown ? credential.user?.disclosed ?? [] : Array("token-\(Random.bytes(6).hex)".utf8)
        return CredentialName(origin: request.origin, user: user, path: request.path).description
    }

    private static func refusalField(of request: CredentialRequest) -> String { "refused by \(request.origin)" }

    private static func digest(of password: SecretBytes) throws -> SecretBytes {
        SecretBytes(copying: try HashFunction.sha256.hash(password).hex.utf8)
    }

    private static func isDomain(_ scope: SecretBytes?) -> Bool {
        scope?.withoutSurroundingBlanks.withBytes { String(decoding: $0, as: UTF8.self).lowercased() } == "domain"
    }
}
