import KeystoreAttestation
import KeystoreTPMStructures
import SecretMemory

/// What a TPM does to vouch for its keys. An attestation key's secret is in the form of any other key's.
package protocol AttestingChip: Sendable {
    /// The endorsement key, and its DER certificates as far as the chip holds them.
    func endorsement(_ requester: Requester) throws -> (key: PublicArea, certificates: [[UInt8]])

    func makeAttestationKey(_ requester: Requester) throws -> (secret: SecretBytes, area: PublicArea)

    /// TPM2_ActivateCredential. Nil if the credential is not for this chip and this attestation key.
    func activate(_ credential: Credential, attestationKey: SecretBytes, _ requester: Requester) throws -> SecretBytes?

    /// TPM2_Certify, of a key that this chip opened.
    func certify(_ key: any OpenKey, attestationKey: SecretBytes, extraData: [UInt8], _ requester: Requester) throws
        -> Certification
}
