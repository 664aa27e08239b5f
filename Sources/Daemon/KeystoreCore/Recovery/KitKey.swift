import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// What the store keeps of a recovery code: enough to write copies and kits, and not enough to read one.
struct KitKey: Sendable {
    fileprivate static let hpke: HPKE = HPKE(
        curve: .x25519, cipher: .aes256GCM, info: Array("keystored/kit/v1/copy".utf8))
    fileprivate static let keySize: Int = 32
    fileprivate static let tagSize: Int = 32

    let recipient: PublicKey
    /// Anyone can seal to `recipient`. This shows that the daemon did.
    let authentication: SecretBytes

    /// Returns what seals the parts that one change writes. A `context` says which part, and is needed again to open it.
    ///
    /// The parts share one random key, since HPKE is the slowest step. Each carries that key, and so stands alone.
    func sealer() throws -> (SecretBytes, _ context: String) throws -> [UInt8] {
        let key = try Random.secret(Self.keySize)
        let sealedKey = try Self.hpke.seal(key, to: recipient, associatedData: [])
        return { plaintext, context in
            let sealed = try sealedKey + AESGCM.wrap(plaintext, key: key, associatedData: Array(context.utf8))
            return try sealed + HMAC.tag("part", [sealed], key: authentication)
        }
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
final class KitOpener {
    let key: KitKey
    private let privateKey: PrivateKey
    /// The next part most likely has the same one.
    private var lastKey: (sealed: [UInt8], key: SecretBytes)?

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
        let sealed = Array(part.prefix(KitKey.hpke.overhead + KitKey.keySize))
        let key =
            try lastKey.flatMap { $0.sealed == sealed ? $0.key : nil }
            ?? KitKey.hpke.open(sealed, with: privateKey, associatedData: [])
        lastKey = (sealed, key)
        return try AESGCM.unwrap(
            Array(part.dropFirst(sealed.count).dropLast(KitKey.tagSize)), key: key, associatedData: Array(context.utf8))
    }
}
