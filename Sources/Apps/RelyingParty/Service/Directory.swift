import KeystoreDeviceAuthn
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// What an administrator does to identities, over HTTP or on the command line.
package struct Directory {
    static let unknownIdentity: APIError = APIError(404, "There is no such identity.")

    private let store: Store
    private let configuration: Configuration

    package init(_ store: Store, _ configuration: Configuration) {
        self.store = store
        self.configuration = configuration
    }

    package func add(email: String, password: SecretBytes) throws -> Identity {
        try add(traits: JSON(["email": email.withoutSurroundingBlanks]), password: hash(password))
    }

    func hash(_ password: SecretBytes) throws -> PasswordHash {
        try PasswordHash(of: password, leastCharacters: configuration.leastPasswordCharacters)
    }

    func add(traits: JSON, password: PasswordHash?) throws -> Identity {
        guard let email = traits["email"].flatMap({ try? String(json: $0, .ignoreUnknown) }),
            let identifier = Identifier(email)
        else { throw APIError(400, "traits.email must be one line of 1 to \(Limits.identifierBytes) bytes.") }
        // Only here, so that an identity which has such a character can still sign in.
        if let hidden = email.withoutSurroundingBlanks.unicodeScalars.first(where: \.isInvisible) {
            throw APIError(400, "traits.email holds the invisible character \(String(hidden).printable).")
        }
        guard traits.serialized().count <= Limits.traitsBytes else {
            throw APIError(400, "The traits are over \(Limits.traitsBytes) bytes.")
        }
        let identity = Identity(
            id: try UUID(), identifier: identifier.text, traits: traits, password: password, created: Clocks.wall)
        guard try store.use({ try $0.insert(identity) }) else {
            throw APIError(409, "An identity with this e-mail address exists.")
        }
        return identity
    }

    /// By id. It has fewer than `size` if their traits are large.
    func page(after last: UUID?, size: Int) throws -> (identities: [Identity], hasMore: Bool) {
        var page: [Identity] = []
        var bytes = 0
        while case let batch = try store.use({ try $0.identities(after: page.last?.id ?? last, limit: 25) }),
            !batch.isEmpty
        {
            for identity in batch {
                guard page.count < size, bytes < Limits.pageBytes else { return (page, true) }
                page.append(identity)
                bytes += identity.traits.serialized().count
            }
        }
        return (page, false)
    }

    /// All identities, by identifier.
    package func forEachPage(_ body: ([IdentitySummary]) throws -> Void) throws {
        var last = ""
        while case let page = try store.use({ try $0.summaries(after: last, limit: 1000) }), let end = page.last {
            try body(page)
            last = end.identifier
        }
    }

    /// By its id or its identifier.
    package func find(_ name: String) throws -> Identity {
        let found = try store.use { tables in
            try UUID(name.withoutSurroundingBlanks).flatMap { try tables.identity($0) }
                ?? Identifier(name).flatMap(tables.identity(named:))
        }
        guard let found else { throw Self.unknownIdentity }
        return found
    }

    package func invite(_ id: UUID) throws -> Invitation {
        guard configuration.allowsInvitations else { throw APIError.noInvitations }
        return try locking(id) { try $0.invite(id, from: nil) }
    }

    /// Returns how many keys went with it.
    @discardableResult
    package func delete(_ id: UUID) throws -> Int {
        try locking(id) { tables in
            let keys = try tables.keys(of: id)
            try keys.forEach(tables.remove)
            try tables.deleteIdentity(id)
            return keys.count
        }
    }

    /// Removes one key, or with nil all of them, and returns how many. Whoever has the lost device may have the
    /// password too, so the next key needs an invitation.
    func removeKeys(_ wanted: KeyID?, of id: UUID) throws -> Int {
        try locking(id) { tables in
            let keys = try tables.keys(of: id).filter { $0.id == wanted ?? $0.id }
            guard wanted == nil || !keys.isEmpty else { throw APIError(404, "This identity has no such key.") }
            try keys.forEach(tables.remove)
            if wanted == nil { try tables.revokeInvitations(of: id) }
            try tables.setNeedsInvitation(true, for: id)
            return keys.count
        }
    }

    private func locking<Result>(_ id: UUID, _ body: (Tables) throws -> Result) throws -> Result {
        try store.transaction { tables in
            guard try tables.identity(id, locking: true) != nil else { throw Self.unknownIdentity }
            return try body(tables)
        }
    }
}

extension APIError: DiagnosticError {
    var diagnostic: Diagnostic {
        let cause = String(reason.dropLast())
        return switch status {
        case 404: ("NotFound", .notFound, cause, "See 'devicebind-server identity list'.")
        case 409: ("Exists", .failed, cause, "Choose another, or delete that one first.")
        default: ("Invalid", .usage, cause, "Correct it, and try again.")
        }
    }
}
