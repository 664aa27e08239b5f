internal import CTSS2
import TPMStructures

/// What the TPM says of itself.
extension Context {
    /// TPM_PT.
    enum Property: UInt32 {
        case manufacturer = 0x105
        case firmwareHigh = 0x10B
        case firmwareLow = 0x10C
        case permanent = 0x200
    }

    func property(_ property: Property) throws -> UInt32 {
        let pairs: [(UInt32, UInt32)] = try list(TPM2_CAP_TPM_PROPERTIES, from: property.rawValue, count: 1) {
            try ($0.number(), $0.number())
        }
        guard let (name, value) = pairs.first, name == property.rawValue else { throw MalformedStructure() }
        return value
    }

    func algorithms() throws -> [TPMAlgorithm] {
        try list(TPM2_CAP_ALGS, from: 1, count: 127) { reader in
            let algorithm = TPMAlgorithm(rawValue: try reader.number())
            _ = try reader.number(UInt32.self)
            return algorithm
        }
    }

    func curves() throws -> [UInt16] { try list(TPM2_CAP_ECC_CURVES, from: 1, count: 64) { try $0.number() } }

    /// No capability lists the sizes of RSA keys.
    func hasRSA(bits: UInt16) throws(TPMError) -> Bool {
        var wanted = TPMT_PUBLIC_PARMS()
        wanted.type = TPMAlgorithm.rsa.rawValue
        wanted.parameters.rsaDetail.symmetric.algorithm = TPMAlgorithm.null.rawValue
        wanted.parameters.rsaDetail.scheme.scheme = TPMAlgorithm.null.rawValue
        wanted.parameters.rsaDetail.keyBits = bits
        do {
            try run("TestParms") { Esys_TestParms(esys, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, &wanted) }
            return true
        } catch {
            guard error.isRefusal else { throw error }
            return false
        }
    }

    /// The handles in use that have the same type, the top byte, as `first`.
    func handles(from first: UInt32) throws -> [UInt32] {
        try list(TPM2_CAP_HANDLES, from: first, count: 64) { try $0.number() }
    }

    private func list<Entry>(
        _ capability: TPM2_CAP, from first: UInt32, count: UInt32, entry: (inout TPMReader) throws -> Entry
    ) throws -> [Entry] {
        var more: TPMI_YES_NO = 0
        var reader = try run("GetCapability") {
            Esys_GetCapability(esys, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, capability, first, count, &more, &$0)
        } read: {
            TPMReader(try Marshal.encode(&$0, Tss2_MU_TPMS_CAPABILITY_DATA_Marshal))
        }
        guard try reader.number() == capability else { throw MalformedStructure() }
        return try (0..<reader.number(UInt32.self)).map { _ in try entry(&reader) }
    }
}
