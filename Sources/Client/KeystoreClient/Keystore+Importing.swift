import KeystoreAPI
import KeystoreJSON
import SecretMemory

/// Keys and certificates from elsewhere.
extension Keystore {
    /// Takes in a private key, given as PKCS#8 in DER. The other parameters are those of `createKey`.
    ///
    /// The key's `origin` says for good that it has been outside, and it is never attested.
    @discardableResult
    public func importKey(
        _ alias: String, privateKey: SecretBytes, purpose: Purpose? = nil, securityLevel: SecurityLevel? = nil,
        policy: Policy = Policy(), pin: SecretBytes? = nil, requireTPMGuard: Bool = false,
        attributes: [String: String] = [:], recoverable: Bool = false
    ) throws(KeystoreError) -> Key {
        try run(
            .importKey(
                alias, privateKey, purpose, securityLevel, policy, pin, requireTPMGuard, attributes, recoverable, owner)
        )
    }

    /// Takes in a private key, given as PKCS#8 in DER. The other parameters are those of `createKey`.
    @discardableResult
    public func importKey(
        _ alias: String, privateKey: SecretBytes, purpose: Purpose? = nil, securityLevel: SecurityLevel? = nil,
        policy: Policy = Policy(), pin: SecretBytes? = nil, requireTPMGuard: Bool = false,
        attributes: [String: String] = [:], recoverable: Bool = false
    ) async throws(KeystoreError) -> Key {
        try await run(
            .importKey(
                alias, privateKey, purpose, securityLevel, policy, pin, requireTPMGuard, attributes, recoverable, owner)
        )
    }

    /// Replaces a key's certificates: up to 8 in DER, of 16 KiB in all, the key's own first. None removes them.
    ///
    /// The daemon checks that the first is for this key, and nothing of who issued them.
    public func setCertificates(_ certificates: [any Collection<UInt8>], for alias: String) throws(KeystoreError) {
        try run(.setCertificates(certificates, reference(to: alias)))
    }

    /// Replaces a key's certificates: up to 8 in DER, of 16 KiB in all, the key's own first. None removes them.
    public func setCertificates(_ certificates: [any Collection<UInt8>], for alias: String) async throws(KeystoreError)
    {
        try await run(.setCertificates(certificates, reference(to: alias)))
    }
}

extension Call<Key> {
    fileprivate static func importKey(
        _ alias: String, _ privateKey: SecretBytes, _ purpose: Purpose?, _ level: SecurityLevel?, _ policy: Policy,
        _ pin: SecretBytes?, _ requireTPMGuard: Bool, _ attributes: [String: String], _ recoverable: Bool,
        _ owner: String?
    ) -> Call {
        Call(
            "Keys.ImportKey",
            [
                "alias": alias, "privateKey": privateKey, "purpose": purpose, "securityLevel": level, "policy": policy,
                "pin": pin, "requireTPMGuard": requireTPMGuard ? true : nil, "owner": owner,
                "attributes": attributes.isEmpty ? nil : attributes, "recoverable": recoverable ? true : nil,
            ]
        ) { try $0.decoded("key") }
    }
}

extension Call<Void> {
    fileprivate static func setCertificates(_ certificates: [any Collection<UInt8>], _ key: Use) -> Call {
        Call("Keys.SetCertificates", ["certificates": certificates.map { Bytes(Array($0)) }], for: key) { _ in }
    }
}
