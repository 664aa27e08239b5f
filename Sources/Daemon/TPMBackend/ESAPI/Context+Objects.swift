internal import CTSS2
import KeystoreTPMStructures
import SecretMemory

/// An object outside the TPM: its public area, and its private part as the parent encrypted it.
struct Blob: Sendable {
    let area: PublicArea
    let wrapped: [UInt8]

    var encoded: [UInt8] { area.encoded.sized + wrapped.sized }
}

extension Blob {
    init(decoding bytes: [UInt8]) throws(MalformedStructure) {
        var reader = TPMReader(bytes)
        self.init(area: try PublicArea(decoding: reader.sized()), wrapped: try reader.sized())
        try reader.finish()
    }
}

/// Making and loading objects.
extension Context {
    func createPrimary(
        _ template: PublicArea, in hierarchy: Resource, session: Resource
    ) throws -> (object: Resource, area: PublicArea) {
        var sensitive = TPM2B_SENSITIVE_CREATE()
        var outside = TPM2B_DATA()
        var pcrs = TPML_PCR_SELECTION()
        var wanted = try Self.structure(template)
        var object: Resource = .absent
        try prepare(session, encrypting: [])
        let area = try run(.createPrimary) {
            Esys_CreatePrimary(
                esys, hierarchy.id, session.id, ESYS_TR_NONE, ESYS_TR_NONE, &sensitive, &wanted, &outside, &pcrs,
                &object.id, &$0, nil, nil, nil)
        } read: {
            try Self.area(&$0)
        }
        return (object, area)
    }

    /// `data` is what a sealed object holds. A key has none, since the TPM draws it.
    func create(
        _ template: PublicArea, authorization: SecretBytes?, data: SecretBytes?, under parent: Resource,
        session: Resource
    ) throws -> Blob {
        var sensitive = TPM2B_SENSITIVE_CREATE()
        var outside = TPM2B_DATA()
        var pcrs = TPML_PCR_SELECTION()
        if let authorization { try Marshal.fill(&sensitive.sensitive.userAuth, with: authorization) }
        if let data { try Marshal.fill(&sensitive.sensitive.data, with: data) }
        var wanted = try Self.structure(template)
        var made: UnsafeMutablePointer<TPM2B_PUBLIC>?
        defer { Esys_Free(made) }
        try prepare(session, encrypting: [.command, .response])
        let wrapped = try run(.create) {
            Esys_Create(
                esys, parent.id, session.id, ESYS_TR_NONE, ESYS_TR_NONE, &sensitive, &wanted, &outside, &pcrs, &$0,
                &made,
                nil, nil, nil)
        } read: {
            Marshal.bytes(&$0)
        }
        guard let made else { throw MalformedStructure() }
        return Blob(area: try Self.area(&made.pointee), wrapped: wrapped)
    }

    func adopt(_ duplicate: Duplicate, under parent: Resource, session: Resource) throws -> Blob {
        var key = TPM2B_DATA()
        var wrapped = TPM2B_PRIVATE()
        var noSeed = TPM2B_ENCRYPTED_SECRET()
        try Marshal.fill(&key, with: duplicate.key)
        try Marshal.fill(&wrapped, with: duplicate.wrapped)
        var area = try Self.structure(duplicate.area)
        var cipher = TPMT_SYM_DEF_OBJECT()
        cipher.algorithm = TPMAlgorithm.aes.rawValue
        cipher.keyBits.aes = 128
        cipher.mode.aes = TPMAlgorithm.cfb.rawValue
        try prepare(session, encrypting: [.command, .response])
        return try run(.import) {
            Esys_Import(
                esys, parent.id, session.id, ESYS_TR_NONE, ESYS_TR_NONE, &key, &area, &wrapped, &noSeed, &cipher, &$0)
        } read: {
            Blob(area: duplicate.area, wrapped: Marshal.bytes(&$0))
        }
    }

    func load(_ blob: Blob, under parent: Resource, session: Resource) throws -> Resource {
        var wrapped = TPM2B_PRIVATE()
        try Marshal.fill(&wrapped, with: blob.wrapped)
        var area = try Self.structure(blob.area)
        var object: Resource = .absent
        try prepare(session, encrypting: .command)
        try run(.load) {
            Esys_Load(esys, parent.id, session.id, ESYS_TR_NONE, ESYS_TR_NONE, &wrapped, &area, &object.id)
        }
        return object
    }

    func readPublic(_ object: Resource) throws -> PublicArea {
        try run(.readPublic) {
            Esys_ReadPublic(esys, object.id, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, &$0, nil, nil)
        } read: {
            try Self.area(&$0)
        }
    }

    /// It ends the session.
    func unseal(_ object: Resource, session: Resource) throws -> SecretBytes {
        try prepare(session, encrypting: .response, isLastUse: true)
        return try run(.unseal) {
            Esys_Unseal(esys, object.id, session.id, ESYS_TR_NONE, ESYS_TR_NONE, &$0)
        } read: {
            Marshal.secret(&$0)
        }
    }

    static func structure(_ area: PublicArea) throws(MalformedStructure) -> TPM2B_PUBLIC {
        var structure = TPM2B_PUBLIC()
        try Marshal.decode(area.encoded.sized, into: &structure, Tss2_MU_TPM2B_PUBLIC_Unmarshal)
        return structure
    }

    private static func area(_ structure: inout TPM2B_PUBLIC) throws(MalformedStructure) -> PublicArea {
        try PublicArea(decoding: Marshal.encode(&structure.publicArea, Tss2_MU_TPMT_PUBLIC_Marshal))
    }
}
