import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// What the store keeps of a recovery code: enough to write copies and kits, and not enough to read one.
struct KitKey: Sendable {
    fileprivate static let hpke: HPKE = HPKE(
        curve: .x25519, cipher: .aes256GCM, info: Array("keystored/kit/v1/copy".utf8))
    fileprivate static let tagSize: Int = 32

    let recipient: PublicKey
    /// Anyone can seal to `recipient`. This shows that the daemon did.
    let authentication: SecretBytes

    /// One part of a copy. `context` says which, and is needed again to open it.
    func seal(_ plaintext: SecretBytes, as context: String) throws -> [UInt8] {
        let sealed = try Self.hpke.seal(plaintext, to: recipient, associatedData: Array(context.utf8))
        return try sealed + HMAC.tag("part", [sealed], key: authentication)
    }

    func isAuthentic(_ part: [UInt8]) throws -> Bool {
        try HMAC.tag("part", [part.dropLast(Self.tagSize)], key: authentication)
            .equalsInConstantTime(Array(part.suffix(Self.tagSize)))
    }

    func tag(of head: KitHead) throws -> [UInt8] {
        try HMAC.tag("head", [Array(head.claims.utf8)], key: authentication)
    }

    func hasTagged(_ head: KitHead) throws -> Bool { try tag(of: head).equalsInConstantTime(head.tag) }

    /// A kit's last line.
    func end(after digest: KitDigest) throws -> KitLine {
        .end(tag: try HMAC.tag("end", [digest.bytes], key: authentication))
    }
}

/// All that a recovery code yields. It lasts for one call.
struct KitOpener {
    let key: KitKey
    private let privateKey: PrivateKey

    init(_ code: RecoveryCode) throws {
        privateKey = try PrivateKey(x25519: HKDF.derive(from: code.symbols, label: "keystored/kit/v1/encryption"))
        key = KitKey(
            recipient: privateKey.publicKey,
            authentication: try HKDF.derive(from: code.symbols, label: "keystored/kit/v1/authentication"))
    }

    /// Damage spares the public key or the tag, and so is not taken for a wrong code.
    func check(_ head: KitHead) throws {
        let own = KitHead(
            id: head.id, changed: head.changed, revision: head.revision, hasPasscode: head.hasPasscode,
            recipient: key.recipient.point)
        switch (head.recipient == own.recipient, try key.tag(of: own).equalsInConstantTime(head.tag)) {
        case (true, true): break
        case (false, false): throw KeystoreError.wrongRecoveryCode
        case (true, false), (false, true): throw KeystoreError.kitDamaged
        }
    }

    /// Throws `CryptographyError.notAuthentic` for a part that is damaged, missing, or from another place.
    func open(_ part: [UInt8], as context: String) throws -> SecretBytes {
        guard try key.isAuthentic(part) else { throw CryptographyError.notAuthentic }
        return try KitKey.hpke.open(
            Array(part.dropLast(KitKey.tagSize)), with: privateKey, associatedData: Array(context.utf8))
    }
}
