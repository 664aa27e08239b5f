import KeystoreAPI
import KeystorePOSIX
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
        try await runPipelined(.sign("message", message, hash, padding, use(of: alias, pin, reason)))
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
        try await runPipelined(.sign("digest", digest, hash, padding, use(of: alias, pin, reason)))
    }

    /// Signs each of `digests`, and returns the signatures in their order. A `software` key signs on all cores.
    ///
    /// Each is a use of its own, which passes the key's gates. The first error ends the call, and the signatures that
    /// were made until then are lost.
    public func sign(
        digests: [[UInt8]], with alias: String, hash: HashAlgorithm? = nil, padding: Padding? = nil,
        pin: SecretBytes? = nil, reason: String? = nil
    ) throws(KeystoreError) -> [[UInt8]] {
        try sign(digests, hash, padding, use(of: alias, pin, reason), Cancellation.current ?? Cancellation())
    }

    /// Signs each of `digests`, and returns the signatures in their order. A `software` key signs on all cores.
    public func sign(
        digests: [[UInt8]], with alias: String, hash: HashAlgorithm? = nil, padding: Padding? = nil,
        pin: SecretBytes? = nil, reason: String? = nil
    ) async throws(KeystoreError) -> [[UInt8]] {
        try await workers.run(in: "digests \(alias)") { cancellation throws(KeystoreError) in
            try sign(digests, hash, padding, use(of: alias, pin, reason), cancellation)
        }
    }

    private func sign(
        _ digests: [[UInt8]], _ hash: HashAlgorithm?, _ padding: Padding?, _ use: Use, _ cancellation: Cancellation
    ) throws(KeystoreError) -> [[UInt8]] {
        let calls = digests.lazy.map { Call.sign("digest", $0, hash, padding, use) }
        var signatures: [[UInt8]] = []
        while true {
            signatures += try pipeline.sign(calls[signatures.count...], cancellation)
            guard signatures.count < digests.count else { return signatures }
            signatures.append(try pool.perform(calls[signatures.count], cancellation))
        }
    }

    private func runPipelined(_ call: Call<[UInt8]>) async throws(KeystoreError) -> [UInt8] {
        if let signature = try await pipeline.sign(call) { return signature }
        return try await run(call)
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
