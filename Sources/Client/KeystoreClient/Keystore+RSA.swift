import KeystoreAPI
import KeystoreJSON
import SecretMemory

/// What only RSA keys do. `pin` and `reason` are as for `sign`.
extension Keystore {
    /// Opens an RSA-OAEP ciphertext that has no label, with a key whose purpose is `decrypt`.
    ///
    /// `hash` serves both OAEP and MGF1, and defaults to SHA-256. Whatever is wrong with the ciphertext, the error is
    /// `KeystoreError.unsealFailed`.
    public func decrypt(
        _ ciphertext: some Collection<UInt8>, with alias: String, hash: HashAlgorithm? = nil, pin: SecretBytes? = nil,
        reason: String? = nil
    ) throws(KeystoreError) -> SecretBytes {
        try run(.decrypt(ciphertext, hash, use(of: alias, pin, reason)))
    }

    /// Opens an RSA-OAEP ciphertext that has no label, with a key whose purpose is `decrypt`.
    public func decrypt(
        _ ciphertext: some Collection<UInt8>, with alias: String, hash: HashAlgorithm? = nil, pin: SecretBytes? = nil,
        reason: String? = nil
    ) async throws(KeystoreError) -> SecretBytes {
        try await run(.decrypt(ciphertext, hash, use(of: alias, pin, reason)))
    }

    /// Signs a digest with PSS and a salt of `saltLength` bytes.
    package func sign(digest: [UInt8], with alias: String, hash: HashAlgorithm, saltLength: Int, pin: SecretBytes?)
        throws(KeystoreError) -> [UInt8]
    {
        try run(
            Call(
                "Keys.Sign", ["digest": Bytes(digest), "hash": hash, "padding": Padding.pss, "saltLength": saltLength],
                for: use(of: alias, pin, nil)
            ) { try $0.decoded("signature", as: Bytes.self).array })
    }
}

extension Call<SecretBytes> {
    fileprivate static func decrypt(_ ciphertext: some Collection<UInt8>, _ hash: HashAlgorithm?, _ use: Use) -> Call {
        Call("Keys.Decrypt", ["ciphertext": Bytes(Array(ciphertext)), "hash": hash], for: use) {
            try $0.decoded("plaintext")
        }
    }
}
