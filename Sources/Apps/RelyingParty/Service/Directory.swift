import KeystoreDeviceAuthn
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// What an administrator does to identities, over HTTP or on the command line.
package struct Directory {
    static let unknownIdentity: APIError = APIError(
        404, "There is no such identity.", nextStep: "See 'devicebind-server identity list'.")
    private static let taken: APIError = APIError(
        409, "An identity with this e-mail address exists.", nextStep: "Choose another, or delete that one first.")

    private let store: Store
    private let configuration: Configuration

    package init(_ store: Store, _ configuration: Configuration) {
        self.store = store
        self.configuration = configuration
    }

    package func add(email: String, password: SecretBytes?) throws -> Identity {
        try add(traits: JSON(["email": email.withoutSurroundingBlanks]), password: password.map(hash))
    }

    func hash(_ password: SecretBytes) throws -> PasswordHash {
        try PasswordHash(of: password, leastCharacters: configuration.leastPasswordCharacters)
    }

    func add(traits: JSON, password: PasswordHash?, state: Identity.State = .active) throws -> Identity {
        let identity = try Identity(
            id: UUID(), identifier: Self.identifier(in: traits, replacing: nil), traits: traits, password: password,
            created: Clocks.wall, state: state)
        guard try store.use({ try $0.insert(identity) }) else { throw Self.taken }
        return identity
    }

    package func setPassword(of id: UUID, to password: SecretBytes) throws { try update(id, password: hash(password)) }

    package func setState(of id: UUID, to state: Identity.State) throws { try update(id, state: state) }

    /// Sets what is given. A password ends the sessions, and a suspension the invitations too.
    @discardableResult
    func update(_ id: UUID, traits: JSON? = nil, password: PasswordHash? = nil, state: Identity.State? = nil) throws
        -> Identity
    {
        try locking(id) { tables, found in
            var identity = found
            if let traits {
                identity.identifier = try Self.identifier(in: traits, replacing: found.identifier)
                identity.traits = traits
            }
            identity.password = password ?? found.password
            identity.state = state ?? found.state
            guard try tables.update(identity) else { throw Self.taken }
            if password != nil || state == .inactive { try tables.endSessions(of: id) }
            if state == .inactive { try tables.revokeInvitations(of: id) }
            return identity
        }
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

    /// `duration` is like `72h`.
    package func invite(_ id: UUID, lasting duration: String?) throws -> Invitation {
        guard configuration.allowsInvitations else { throw APIError.noInvitations }
        guard let seconds = duration.map(TimeSpan.parse) ?? Invitation.usualSeconds,
            (1...Invitation.longestSeconds).contains(seconds)
        else { throw APIError(400, "An invitation lasts from 1s to 7d, written like 30m or 72h.") }
        return try locking(id) { tables, _ in try tables.invite(id, from: nil, lasting: seconds) }
    }

    /// Returns how many keys went with it.
    @discardableResult
    package func delete(_ id: UUID) throws -> Int {
        try locking(id) { tables, _ in
            let keys = try tables.keys(of: id)
            try keys.forEach(tables.remove)
            try tables.deleteIdentity(id)
            return keys.count
        }
    }

    /// Removes one key, or with nil all of them, and returns how many. Whoever has the lost device may have the
    /// password too, so the next key needs an invitation.
    func removeKeys(_ wanted: KeyID?, of id: UUID) throws -> Int {
        try locking(id) { tables, _ in
            let keys = try tables.keys(of: id).filter { wanted == nil || $0.id == wanted }
            guard wanted == nil || !keys.isEmpty else { throw APIError(404, "This identity has no such key.") }
            try keys.forEach(tables.remove)
            if wanted == nil { try tables.revokeInvitations(of: id) }
            try tables.setNeedsInvitation(true, for: id)
            return keys.count
        }
    }

    private func locking<Result>(_ id: UUID, _ body: (Tables, Identity) throws -> Result) throws -> Result {
        try store.transaction { tables in
            guard let identity = try tables.identity(id, locking: true) else { throw Self.unknownIdentity }
            return try body(tables, identity)
        }
    }

    private static func identifier(in traits: JSON, replacing old: String?) throws -> String {
        guard let email = traits.text("email"),
            let identifier = Identifier(email)
        else { throw APIError(400, "traits.email must be one line of 1 to \(Limits.identifierBytes) bytes.") }
        // Only in a new one, so that an identity which has such a character can still sign in, and be suspended.
        if identifier.text != old,
            let hidden = email.withoutSurroundingBlanks.unicodeScalars.first(where: \.isInvisible)
        {
            throw APIError(400, "traits.email holds the invisible character \(String(hidden).printable).")
        }
        guard traits.serialized().count <= Limits.traitsBytes else {
            throw APIError(400, "The traits are over \(Limits.traitsBytes) bytes.")
        }
        return identifier.text
    }
}
