import KeystoreAPI
import KeystoreCryptography
import SecretMemory

/// Makes keys and operates with them, at one security level.
///
/// An engine knows nothing of owners or gates, and stores nothing: whoever holds a key's secret can use the key.
package protocol Engine: Sendable {
    var algorithms: [Algorithm] { get }

    func generate(_ kind: KeyKind, _ turn: Turn) throws -> KeyMaterial

    /// Takes in a key from outside, which is known to be sound and of this kind.
    func adopt(_ pair: KeyPair, as kind: KeyKind, _ turn: Turn) throws -> KeyMaterial

    /// Prepares a key for use. This must not wait for hardware.
    func open(_ material: KeyMaterial, as kind: KeyKind) throws -> any OpenKey
}

/// A key that is ready for use, by any number of threads. Releasing it removes it from memory and from the hardware.
package protocol OpenKey: Sendable {
    /// An ECDSA signature is DER.
    func sign(_ signable: Signable, _ turn: Turn) throws -> [UInt8]

    /// HMAC-SHA256.
    func authenticate(_ message: SecretBytes, _ turn: Turn) throws -> SecretBytes

    /// The x coordinate of the ECDH point.
    func agree(with peer: PublicKey, _ turn: Turn) throws -> SecretBytes
}

/// As much of a key's description as an engine needs.
package struct KeyKind: Sendable {
    package let algorithm: Algorithm
    package let purpose: Purpose
    /// The PCRs that the key is bound to. When one has changed, a use fails with `KeystoreError.platformStateChanged`.
    package let pcrs: [Int]
    /// The key is not always open, so once it is released nothing of it may stay in memory.
    package let isGated: Bool

    init(_ algorithm: Algorithm, _ purpose: Purpose, _ policy: Policy) {
        (self.algorithm, self.purpose, self.pcrs) = (algorithm, purpose, policy.pcrs ?? [])
        isGated = policy.needsUser || policy.pinAttempts != nil
    }

    /// Nil for both symmetric algorithms, which to an engine are HMAC keys: `aes256` derives a key for each message.
    package var pair: PublicHalf.Kind? { PublicHalf.Kind(rawValue: algorithm.rawValue) }
}

package struct KeyMaterial: Sendable {
    /// In a form that only its engine reads.
    package let secret: SecretBytes
    /// A SubjectPublicKeyInfo, unless the key is symmetric.
    package let publicKey: [UInt8]?

    package init(secret: SecretBytes, publicKey: [UInt8]?) {
        self.secret = secret
        self.publicKey = publicKey
    }
}

/// A place in the queue for hardware that serves one request at a time.
package struct Turn: Sendable {
    package let owner: Owner
    /// Asked when the turn comes. Work that is no longer wanted is dropped with `KeystoreError.cancelled`.
    package let isWanted: @Sendable () -> Bool

    package init(owner: Owner, isWanted: @escaping @Sendable () -> Bool = { true }) {
        self.owner = owner
        self.isWanted = isWanted
    }
}
