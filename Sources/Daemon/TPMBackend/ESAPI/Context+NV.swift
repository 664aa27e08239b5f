internal import CTSS2
import KeystoreTPMStructures
import SecretMemory

/// NV indices. What the owner authorises needs its password set first, if it has one.
extension Context {
    func define(_ area: NVPublicArea, authorization: SecretBytes, session: Resource) throws -> Resource {
        var value = TPM2B_AUTH()
        try Marshal.fill(&value, with: authorization)
        var wanted = TPM2B_NV_PUBLIC()
        try Marshal.decode(area.encoded.sized, into: &wanted, Tss2_MU_TPM2B_NV_PUBLIC_Unmarshal)
        var index: Resource = .absent
        try prepare(session, encrypting: .command)
        try run(.nvDefineSpace) {
            Esys_NV_DefineSpace(
                esys, Resource.owner.id, session.id, ESYS_TR_NONE, ESYS_TR_NONE, &value, &wanted, &index.id)
        }
        return index
    }

    func undefine(_ index: Resource, session: Resource) throws {
        try prepare(session, encrypting: [])
        try run(.nvUndefineSpace) {
            Esys_NV_UndefineSpace(esys, Resource.owner.id, index.id, session.id, ESYS_TR_NONE, ESYS_TR_NONE)
        }
    }

    /// The encoded TPMS_NV_PUBLIC.
    func readPublic(ofIndex index: Resource) throws -> [UInt8] {
        try run(.nvReadPublic) {
            Esys_NV_ReadPublic(esys, index.id, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, &$0, nil)
        } read: {
            try Marshal.encode(&$0.nvPublic, Tss2_MU_TPMS_NV_PUBLIC_Marshal)
        }
    }

    /// Writes under the index's own policy.
    func write(_ bytes: [UInt8], to index: Resource, session: Resource) throws {
        var data = TPM2B_MAX_NV_BUFFER()
        try Marshal.fill(&data, with: bytes)
        try prepare(session, encrypting: [])
        try run(.nvWrite) {
            Esys_NV_Write(esys, index.id, index.id, session.id, ESYS_TR_NONE, ESYS_TR_NONE, &data, 0)
        }
    }

    /// `reader` is the owner, or the index itself.
    func read(_ count: UInt16, at offset: UInt16 = 0, from index: Resource, as reader: Resource, session: Resource)
        throws -> [UInt8]
    {
        try prepare(session, encrypting: [])
        return try run(.nvRead) {
            Esys_NV_Read(esys, reader.id, index.id, session.id, ESYS_TR_NONE, ESYS_TR_NONE, count, offset, &$0)
        } read: {
            Marshal.bytes(&$0)
        }
    }
}
