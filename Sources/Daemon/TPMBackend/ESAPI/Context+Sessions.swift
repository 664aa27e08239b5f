internal import CTSS2
import KeystoreTPMStructures
import SecretMemory

/// Which directions of a command carry a secret. The TPM can encrypt only the first parameter of each.
struct Encryption: OptionSet {
    static let command: Encryption = Encryption(rawValue: 0x20)
    static let response: Encryption = Encryption(rawValue: 0x40)

    let rawValue: UInt8
}

/// Sessions, and the handles that ESAPI keeps.
extension Context {
    enum SessionKind: UInt8 {
        case hmac = 0
        case policy = 1
    }

    /// Starts a session whose key a probe on the bus cannot learn, because its salt is encrypted to `key`.
    func startSession(_ kind: SessionKind, saltedTo key: Resource) throws -> Resource {
        var cipher = TPMT_SYM_DEF()
        cipher.algorithm = TPMAlgorithm.aes.rawValue
        cipher.keyBits.aes = 128
        cipher.mode.aes = TPMAlgorithm.cfb.rawValue
        var session: Resource = .absent
        try run(.startAuthSession) {
            Esys_StartAuthSession(
                esys, key.id, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, nil, kind.rawValue, &cipher,
                TPMAlgorithm.sha256.rawValue, &session.id)
        }
        return session
    }

    /// Readies a session for its next command. If its last use succeeds, the TPM ends it, which spares flushing it.
    func prepare(_ session: Resource, encrypting directions: Encryption, isLastUse: Bool = false) throws(TPMError) {
        guard session != .password else { return }
        let continueSession: UInt8 = isLastUse ? 0 : 1
        try Self.check(
            "SetAttributes", Esys_TRSess_SetAttributes(esys, session.id, continueSession | directions.rawValue, 0xFF))
    }

    /// Tells ESAPI the authValue with which to compute HMACs. The TPM is not involved.
    func setAuthorization(_ secret: SecretBytes, of resource: Resource) throws {
        var value = TPM2B_AUTH()
        try Marshal.fill(&value, with: secret)
        try Self.check("SetAuth", Esys_TR_SetAuth(esys, resource.id, &value))
    }

    /// What the TPM holds at a handle, or nil.
    func resource(at handle: UInt32) throws(TPMError) -> Resource? {
        var resource: Resource = .absent
        do {
            try run(.readPublic) {
                Esys_TR_FromTPMPublic(esys, handle, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, &resource.id)
            }
        } catch {
            if error.code == .handle { return nil }
            throw error
        }
        return resource
    }

    /// The Name that the TPM gave. The TPM is not asked again.
    func name(of resource: Resource) throws(TPMError) -> [UInt8] {
        var name: UnsafeMutablePointer<TPM2B_NAME>?
        defer { Esys_Free(name) }
        try Self.check("GetName", Esys_TR_GetName(esys, resource.id, &name))
        return name.map { Marshal.bytes(&$0.pointee) } ?? []
    }

    /// Drops ESAPI's record of something that stays in the TPM.
    func forget(_ resource: Resource) {
        var id = resource.id
        Esys_TR_Close(esys, &id)
    }

    func flush(_ resource: Resource) throws(TPMError) {
        try run(.flushContext) { Esys_FlushContext(esys, resource.id) }
    }

    /// Flushes by the TPM's own handle, which also works for objects whose public part cannot be read.
    func flush(handle: UInt32) throws(TPMError) {
        var system: OpaquePointer?
        try Self.check("GetSysContext", Esys_GetSysContext(esys, &system))
        try run(.flushContext) { Tss2_Sys_FlushContext(system, handle) }
    }

    /// A copy of an object that only this TPM can load, until it reboots. The object stays loaded.
    func save(_ object: Resource) throws -> [UInt8] {
        try run(.contextSave) {
            Esys_ContextSave(esys, object.id, &$0)
        } read: {
            try Marshal.encode(&$0, Tss2_MU_TPMS_CONTEXT_Marshal)
        }
    }

    func restore(_ saved: [UInt8]) throws -> Resource {
        var context = TPMS_CONTEXT()
        try Marshal.decode(saved, into: &context, Tss2_MU_TPMS_CONTEXT_Unmarshal)
        var object: Resource = .absent
        try run(.contextLoad) { Esys_ContextLoad(esys, &context, &object.id) }
        return object
    }
}
