internal import CTSS2
import KeystoreCryptography
import KeystoreTPMStructures
import SecretMemory

/// The two commands that take two keys, and so two sessions.
extension Context {
    /// Returns TPMS_ATTEST and the DER ECDSA signature over it.
    func certify(
        _ key: Resource, session: Resource, by signer: Resource, session signerSession: Resource, extraData: [UInt8]
    ) throws -> (info: [UInt8], signature: [UInt8]) {
        var (data, ownScheme) = (TPM2B_DATA(), TPMT_SIG_SCHEME())
        try Marshal.fill(&data, with: extraData)
        ownScheme.scheme = TPMAlgorithm.null.rawValue
        var info: UnsafeMutablePointer<TPM2B_ATTEST>?
        defer { Esys_Free(info) }
        for session in [session, signerSession] { try prepare(session, encrypting: []) }
        let signature = try run(.certify) {
            Esys_Certify(
                esys, key.id, signer.id, session.id, signerSession.id, ESYS_TR_NONE, &data, &ownScheme, &info, &$0)
        } read: {
            try Self.der(&$0)
        }
        guard let info else { throw MalformedStructure() }
        return (Marshal.bytes(&info.pointee), signature)
    }

    /// Nil if the credential is too large to be one.
    func activate(
        _ credential: Credential, for key: Resource, session: Resource, with endorsementKey: Resource,
        session endorsementSession: Resource
    ) throws -> SecretBytes? {
        var (blob, seed) = (TPM2B_ID_OBJECT(), TPM2B_ENCRYPTED_SECRET())
        guard (try? Marshal.fill(&blob, with: credential.blob)) != nil,
            (try? Marshal.fill(&seed, with: credential.encryptedSeed)) != nil
        else { return nil }
        try prepare(session, encrypting: .response)
        try prepare(endorsementSession, encrypting: [])
        return try run(.activateCredential) {
            Esys_ActivateCredential(
                esys, key.id, endorsementKey.id, session.id, endorsementSession.id, ESYS_TR_NONE, &blob, &seed, &$0)
        } read: {
            Marshal.secret(&$0)
        }
    }
}
