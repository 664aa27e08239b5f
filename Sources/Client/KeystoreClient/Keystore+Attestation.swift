import KeystoreAPI
import SecretMemory

/// Evidence that a key is what it claims to be. Apps and services need `AllowAttestation=yes` in the policy.
///
/// A scope is a server's origin. For TPM evidence, first send that server `endorsement(scope:)`, and pass its answer to
/// `certifyAttestationKey`; once is enough.
extension Keystore {
    /// The TPM's endorsement key, and the caller's attestation key for this scope, which is made on first need.
    public func endorsement(scope: String) throws(KeystoreError) -> Endorsement {
        try run(.endorsement(scope, owner))
    }

    /// The TPM's endorsement key, and the caller's attestation key for this scope, which is made on first need.
    public func endorsement(scope: String) async throws(KeystoreError) -> Endorsement {
        try await run(.endorsement(scope, owner))
    }

    /// The id by which a server lists this machine: SHA-256 of the endorsement key, in hexadecimal.
    public func machineID() throws(KeystoreError) -> String { try run(.machineID(owner)) }

    /// The id by which a server lists this machine: SHA-256 of the endorsement key, in hexadecimal.
    public func machineID() async throws(KeystoreError) -> String { try await run(.machineID(owner)) }

    /// Has the TPM open a server's certificates for the attestation key, and keeps them.
    public func certifyAttestationKey(_ credential: AttestationKeyCredential) throws(KeystoreError) {
        try run(.certify(credential, owner))
    }

    /// Has the TPM open a server's certificates for the attestation key, and keeps them.
    public func certifyAttestationKey(_ credential: AttestationKeyCredential) async throws(KeystoreError) {
        try await run(.certify(credential, owner))
    }

    /// The TPM's proof that it holds a key: a WebAuthn attestation object, with `challenge` as the client data hash.
    ///
    /// It passes the key's gates, and spends no use.
    public func attestTPM(
        _ alias: String, challenge: some Collection<UInt8>, scope: String, pin: SecretBytes? = nil,
        reason: String? = nil
    ) throws(KeystoreError) -> [UInt8] {
        try run(.attestTPM(challenge, scope, use(of: alias, pin, reason)))
    }

    /// The TPM's proof that it holds a key: a WebAuthn attestation object, with `challenge` as the client data hash.
    public func attestTPM(
        _ alias: String, challenge: some Collection<UInt8>, scope: String, pin: SecretBytes? = nil,
        reason: String? = nil
    ) async throws(KeystoreError) -> [UInt8] {
        try await run(.attestTPM(challenge, scope, use(of: alias, pin, reason)))
    }

    /// The daemon's own word about a key, as DER certificates in Android's format, leaf first. For development servers.
    public func attestX509(_ alias: String, challenge: some Collection<UInt8>) throws(KeystoreError) -> [[UInt8]] {
        try run(.attestX509(challenge, reference(to: alias)))
    }

    /// The daemon's own word about a key, as DER certificates in Android's format, leaf first. For development servers.
    public func attestX509(_ alias: String, challenge: some Collection<UInt8>) async throws(KeystoreError) -> [[UInt8]]
    {
        try await run(.attestX509(challenge, reference(to: alias)))
    }
}
