import KeystoreAttestation
import KeystoreCryptography
import KeystoreDatabase
import KeystoreDeviceAuthn

/// An enrolled key. A removed one stays as a tombstone, with no identity, name, machine or secret.
struct DeviceKey: Sendable {
    enum Platform: String, Sendable {
        case android, ios, linux
    }

    enum State: String, Sendable {
        case confirmed, locked, removed
    }

    let id: KeyID
    let identity: UUID?
    let name: String
    let platform: Platform
    let verification: UserVerification
    let publicKey: PublicHalf
    var state: State = .confirmed
    /// The PIN secret, encrypted.
    var secret: [UInt8]?
    var failures: Int = 0
    /// That of the last App Attest assertion.
    var counter: UInt32 = 0
    /// The certificates that vouched for it, as revocation lists name them.
    let chain: [String]
    let provenance: Provenance
    /// Nil for a phone's key, and for one that release 0.1.0 enrolled.
    let machine: MachineID?
    /// Set for a key that only relaxed attestation let in.
    let relaxedUntil: Int?
    let created: Int
    /// When it last opened or raised a session, or else was enrolled.
    var lastLogin: Int
}

extension Tables {
    /// Returns false if the key is known already, if only as a tombstone.
    func insert(_ key: DeviceKey) throws -> Bool {
        try sql.execute(
            """
            INSERT INTO keys VALUES (\(key.id.text), \(key.identity?.text), \(key.name), \(key.platform.rawValue),
                \(key.verification.rawValue), \(key.publicKey.der), \(key.state.rawValue), \(key.secret),
                \(key.failures), \(Int(key.counter)), \(key.chain.joined(separator: " ")), \(key.relaxedUntil),
                \(key.created), \(key.lastLogin), \(key.provenance.words.joined(separator: " ")),
                \(key.machine?.text)) ON CONFLICT DO NOTHING
            """) == 1
    }

    func update(_ key: DeviceKey) throws {
        try sql.execute(
            """
            UPDATE keys SET state = \(key.state.rawValue), secret = \(key.secret), failures = \(key.failures),
                counter = \(Int(key.counter)), last_login = \(key.lastLogin) WHERE id = \(key.id.text)
            """)
    }

    func key(_ id: KeyID) throws -> DeviceKey? { try keys("WHERE id = \(id.text)").first }

    /// Takes the lock of the key's identity. Nil for a key that is unknown or removed.
    func lockKey(_ id: KeyID) throws -> (key: DeviceKey, identity: Identity)? {
        guard let owner = try key(id)?.identity, let identity = try identity(owner, locking: true),
            let key = try key(id), key.identity == owner
        else { return nil }
        return (key, identity)
    }

    func keys(of identity: UUID) throws -> [DeviceKey] {
        try keys("WHERE identity = \(identity.text) ORDER BY created, id")
    }

    /// Leaves a tombstone, ends the sessions that the key opened, raised or invited, and tells the hooks.
    func remove(_ key: DeviceKey) throws {
        try sql.execute(
            """
            DELETE FROM sessions WHERE identity = \(key.identity?.text)
                AND EXISTS (SELECT 1 FROM proofs WHERE proofs.session = sessions.id AND proofs.key = \(key.id.text))
            """)
        try sql.execute(
            """
            UPDATE keys SET identity = NULL, name = '', state = \(DeviceKey.State.removed.rawValue), secret = NULL,
                chain = '', provenance = '', machine = NULL WHERE id = \(key.id.text)
            """)
        try announce(.removed, of: key)
    }

    /// Release 0.1.0 did not note the app of an Android key. Such keys are credited to the first list that a later
    /// release serves.
    func noteFormerAndroidApps(_ apps: [AndroidApp]) throws {
        if !apps.isEmpty { _ = try settle("android_apps", as: apps.map(\.text).joined(separator: "\n")) }
    }

    func formerAndroidApps() throws -> [AndroidApp] {
        try (meta("android_apps") ?? "").split(separator: "\n").map { try AndroidApp(String($0)).orDamaged() }
    }

    private func keys(_ condition: SQL) throws -> [DeviceKey] {
        try sql.rows(
            """
            SELECT id, identity, name, platform, verification, public_key, state, secret, failures, counter, chain,
                relaxed_until, created, last_login, provenance, machine FROM keys \(condition)
            """
        ).map { row in
            try DeviceKey(
                id: row.text(0).flatMap(KeyID.init).orDamaged(), identity: row.text(1).flatMap(UUID.init),
                name: row.text(2).orDamaged(), platform: row.text(3).flatMap(DeviceKey.Platform.init).orDamaged(),
                verification: row.text(4).flatMap(UserVerification.init).orDamaged(),
                publicKey: row.blob(5).flatMap(PublicHalf.init(der:)).orDamaged(),
                state: row.text(6).flatMap(DeviceKey.State.init).orDamaged(), secret: row.blob(7),
                failures: Int(row.integer(8).flatMap(UInt8.init(exactly:)).orDamaged()),
                counter: row.integer(9).flatMap(UInt32.init(exactly:)).orDamaged(),
                chain: row.text(10).orDamaged().split(separator: " ").map(String.init),
                provenance: Provenance(words: row.text(14).orDamaged().split(separator: " ").map(String.init)),
                machine: row.text(15).map { try MachineID($0).orDamaged() }, relaxedUntil: row.integer(11),
                created: row.integer(12).orDamaged(), lastLogin: row.integer(13).orDamaged())
        }
    }
}
