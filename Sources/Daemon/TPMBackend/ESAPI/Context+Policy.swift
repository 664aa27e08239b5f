internal import CTSS2
import KeystoreCryptography
import KeystorePOSIX
import KeystoreTPMStructures

/// The commands that satisfy a policy, each on a policy session.
extension Context {
    /// A SHA-256 PCR's value. Nil if the TPM has no such bank, or not this PCR in it.
    func readPCR(_ number: Int) throws -> [UInt8]? {
        var selection = try Self.structure(PCRSelection([number]))
        return try run(.pcrRead) {
            Esys_PCR_Read(esys, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, &selection, nil, nil, &$0)
        } read: {
            $0.count == 1 ? Marshal.bytes(&$0.digests.0) : nil
        }
    }

    /// Adds the PCRs' present values. Whether they are the right ones shows when the session is used.
    func policyPCR(_ selection: PCRSelection, on policy: Resource) throws {
        var (selected, anyValues) = (try Self.structure(selection), TPM2B_DIGEST())
        try run(.policyPCR) {
            Esys_PolicyPCR(esys, policy.id, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, &anyValues, &selected)
        }
    }

    func policyAuthValue(on policy: Resource) throws {
        try run(.policyAuthValue) { Esys_PolicyAuthValue(esys, policy.id, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE) }
    }

    func policyRestart(_ policy: Resource) throws {
        try run(.policyRestart) { Esys_PolicyRestart(esys, policy.id, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE) }
    }

    /// Proves the authValue of `entity` through `session`, which ends if that succeeds. For a PIN index, this is the guess.
    func policySecret(of entity: Resource, on policy: Resource, session: Resource) throws {
        var nonce = try nonce(of: policy)
        try prepare(session, encrypting: [], isLastUse: true)
        try run(.policySecret) {
            Esys_PolicySecret(
                esys, entity.id, policy.id, session.id, ESYS_TR_NONE, ESYS_TR_NONE, &nonce, nil, nil, 0, nil, nil)
        }
    }

    /// Signs for this one session: the signature covers the TPM's nonce, so a probe that sees it cannot use it again.
    func policySigned(by signer: PrivateKey, loadedAs key: Resource, on policy: Resource) throws {
        var nonce = try nonce(of: policy)
        let noExpiry = Int32(0).bigEndianBytes
        let (r, s) = try ECDSASignature.numbers(
            of: signer.sign(digest: HashFunction.sha256.hash(Marshal.bytes(&nonce) + noExpiry)),
            size: signer.publicKey.curve.size)
        var signature = TPMT_SIGNATURE()
        try Marshal.decode(
            TPMAlgorithm.ecdsa.encoded + TPMAlgorithm.sha256.encoded + r.sized + s.sized, into: &signature,
            Tss2_MU_TPMT_SIGNATURE_Unmarshal)
        try run(.policySigned) {
            Esys_PolicySigned(
                esys, key.id, policy.id, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, &nonce, nil, nil, 0, &signature, nil,
                nil)
        }
    }

    /// Loads a public key from outside.
    func loadExternal(_ area: PublicArea) throws -> Resource {
        var structure = try Self.structure(area)
        var key: Resource = .absent
        try run(.loadExternal) {
            Esys_LoadExternal(
                esys, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, nil, &structure, Resource.null.id, &key.id)
        }
        return key
    }

    private func nonce(of session: Resource) throws -> TPM2B_NONCE {
        var nonce: UnsafeMutablePointer<TPM2B_NONCE>?
        defer { Esys_Free(nonce) }
        try Self.check("GetNonceTPM", Esys_TRSess_GetNonceTPM(esys, session.id, &nonce))
        return nonce?.pointee ?? TPM2B_NONCE()
    }

    private static func structure(_ selection: PCRSelection) throws(MalformedStructure) -> TPML_PCR_SELECTION {
        var structure = TPML_PCR_SELECTION()
        try Marshal.decode(selection.encoded, into: &structure, Tss2_MU_TPML_PCR_SELECTION_Unmarshal)
        return structure
    }
}
