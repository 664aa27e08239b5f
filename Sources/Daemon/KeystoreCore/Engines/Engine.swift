import KeystoreCryptography
import SecretMemory

/// Makes keys and operates with them, at one security level.
///
/// An engine knows nothing of owners or gates, and stores nothing: whoever holds a key's secret can use the key.
package protocol Engine: Sendable {
    /// Why it takes no such new key, as a clause that follows "since". A key that it has already is still opened.
    func obstacle(to template: KeyTemplate) -> String?

    func generate(_ template: KeyTemplate, _ requester: Requester) throws -> KeyMaterial

    /// Takes in a key from outside, which is known to be sound and of this type.
    func adopt(_ pair: KeyPair, as template: KeyTemplate, _ requester: Requester) throws -> KeyMaterial

    /// Prepares a key for use. This must not wait for hardware.
    func open(_ material: KeyMaterial, as template: KeyTemplate, _: Permit) throws -> any OpenKey
}

/// A key that is ready for use, by any number of threads. Releasing it removes it from memory and from the hardware.
package protocol OpenKey: Sendable {
    /// An ECDSA signature is DER.
    func sign(_ signable: Signable, _ requester: Requester) throws -> [UInt8]

    /// HMAC-SHA256.
    func authenticate(_ message: SecretBytes, _ requester: Requester) throws -> SecretBytes

    /// The x coordinate of the ECDH point.
    func agree(with peer: PublicKey, _ requester: Requester) throws -> SecretBytes

    /// RSA-OAEP without a label. Whatever is wrong with the padding, the error is `KeystoreError.unsealFailed`.
    func decrypt(_ ciphertext: [UInt8], hash: HashFunction, _ requester: Requester) throws -> SecretBytes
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
