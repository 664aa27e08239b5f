import KeystoreAPI
import SecretMemory

/// Using keys.
///
/// Each use passes the key's gates, and so may wait for the user. `pin` is the key's own PIN, if it has one, and
/// `reason` is shown in a prompt as the caller's words. `hash` defaults to SHA-256, or SHA-384 for `p384`, and
/// `padding`, which is for RSA, to `pkcs1`.
extension Keystore {
    /// Signs a message of up to 1 MiB. An ECDSA signature is DER, and an HMAC key gives the HMAC.
    public func sign(
        _ message: some Collection<UInt8>, with alias: String, hash: HashAlgorithm? = nil, padding: Padding? = nil,
        pin: SecretBytes? = nil,
        reason: String? = nil
    ) throws(KeystoreError) -> [UInt8] {
        try run(.sign("message", message, hash, padding, use(of: alias, pin, reason)))
    }

    /// Signs a message of up to 1 MiB. An ECDSA signature is DER, and an HMAC key gives the HMAC.
    public func sign(
        _ message: some Collection<UInt8>, with alias: String, hash: HashAlgorithm? = nil, padding: Padding? = nil,
        pin: SecretBytes? = nil,
        reason: String? = nil
    ) async throws(KeystoreError) -> [UInt8] {
        try await run(.sign("message", message, hash, padding, use(of: alias, pin, reason)))
    }

    /// Signs a digest that the caller made with `hash`. Ed25519 and HMAC keys take no digest.
    public func sign(
        digest: some Collection<UInt8>, with alias: String, hash: HashAlgorithm? = nil, padding: Padding? = nil,
        pin: SecretBytes? = nil,
        reason: String? = nil
    ) throws(KeystoreError) -> [UInt8] {
        try run(.sign("digest", digest, hash, padding, use(of: alias, pin, reason)))
    }

    /// Signs a digest that the caller made with `hash`. Ed25519 and HMAC keys take no digest.
    public func sign(
        digest: some Collection<UInt8>, with alias: String, hash: HashAlgorithm? = nil, padding: Padding? = nil,
        pin: SecretBytes? = nil,
        reason: String? = nil
    ) async throws(KeystoreError) -> [UInt8] {
        try await run(.sign("digest", digest, hash, padding, use(of: alias, pin, reason)))
    }

    /// Encrypts up to 1 MiB so that only this key opens it, and only with the same `context`.
    ///
    /// `context` is not secret and is not stored. For larger data, use the `SealedStream` library.
    public func seal(
        _ plaintext: SecretBytes, with alias: String, context: some Collection<UInt8> = [UInt8](),
        pin: SecretBytes? = nil, reason: String? = nil
    ) throws(KeystoreError) -> [UInt8] {
        try run(.seal(plaintext, context, use(of: alias, pin, reason)))
    }

    /// Encrypts up to 1 MiB so that only this key opens it, and only with the same `context`.
    public func seal(
        _ plaintext: SecretBytes, with alias: String, context: some Collection<UInt8> = [UInt8](),
        pin: SecretBytes? = nil, reason: String? = nil
    ) async throws(KeystoreError) -> [UInt8] {
        try await run(.seal(plaintext, context, use(of: alias, pin, reason)))
    }

    /// Opens what `seal` made, or fails with `KeystoreError.unsealFailed`.
    public func unseal(
        _ sealed: some Collection<UInt8>, with alias: String, context: some Collection<UInt8> = [UInt8](),
        pin: SecretBytes? = nil, reason: String? = nil
    ) throws(KeystoreError) -> SecretBytes {
        try run(.unseal(sealed, context, use(of: alias, pin, reason)))
    }

    /// Opens what `seal` made, or fails with `KeystoreError.unsealFailed`.
    public func unseal(
        _ sealed: some Collection<UInt8>, with alias: String, context: some Collection<UInt8> = [UInt8](),
        pin: SecretBytes? = nil, reason: String? = nil
    ) async throws(KeystoreError) -> SecretBytes {
        try await run(.unseal(sealed, context, use(of: alias, pin, reason)))
    }

    /// ECDH with a peer's DER SubjectPublicKeyInfo. Pass the result, an x coordinate, through a KDF before use.
    public func agree(
        _ peerPublicKey: some Collection<UInt8>, with alias: String, pin: SecretBytes? = nil, reason: String? = nil
    ) throws(KeystoreError) -> SecretBytes {
        try run(.agree(peerPublicKey, use(of: alias, pin, reason)))
    }

    /// ECDH with a peer's DER SubjectPublicKeyInfo. Pass the result, an x coordinate, through a KDF before use.
    public func agree(
        _ peerPublicKey: some Collection<UInt8>, with alias: String, pin: SecretBytes? = nil, reason: String? = nil
    ) async throws(KeystoreError) -> SecretBytes {
        try await run(.agree(peerPublicKey, use(of: alias, pin, reason)))
    }
}
