internal import CTSS2
import KeystoreTPMStructures

/// What the TPM says of itself.
extension Context {
    private static let longestList: Int = 4096

    /// TPM_PT.
    enum Property: UInt32 {
        case revision = 0x102
        case manufacturer = 0x105
        case firmwareHigh = 0x10B
        case firmwareLow = 0x10C
        case permanent = 0x200
    }

    func property(_ property: Property) throws -> UInt32 {
        var (reader, count, _) = try page(of: TPM2_CAP_TPM_PROPERTIES, from: property.rawValue, count: 1)
        guard count > 0, try reader.number() == property.rawValue else { throw MalformedStructure() }
        return try reader.number()
    }

    func commands() throws -> Set<Command> {
        // Each TPMA_CC has the command's code in its low half, and a bit for a vendor's own.
        let codes = try list(TPM2_CAP_COMMANDS, from: TPM2_CC_FIRST) { try $0.number(UInt32.self) & 0x2000_FFFF }
        return Set(codes.compactMap(Command.init))
    }

    func algorithms() throws -> [TPMAlgorithm] {
        try list(TPM2_CAP_ALGS, from: 1) { reader in
            let algorithm = try reader.number(UInt16.self)
            _ = try reader.number(UInt32.self)
            return UInt32(algorithm)
        }.map { TPMAlgorithm(rawValue: UInt16(clamping: $0)) }
    }

    func curves() throws -> [UInt16] {
        try list(TPM2_CAP_ECC_CURVES, from: 1) { UInt32(try $0.number(UInt16.self)) }.map(UInt16.init(clamping:))
    }

    /// No capability lists the sizes of RSA keys.
    func hasRSA(bits: UInt16) throws -> Bool {
        var wanted = TPMT_PUBLIC_PARMS()
        wanted.type = TPMAlgorithm.rsa.rawValue
        wanted.parameters.rsaDetail.symmetric.algorithm = TPMAlgorithm.null.rawValue
        wanted.parameters.rsaDetail.scheme.scheme = TPMAlgorithm.null.rawValue
        wanted.parameters.rsaDetail.keyBits = bits
        return try unlessRefused {
            try run(.testParms) { Esys_TestParms(esys, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, &wanted) }
        } != nil
    }

    /// The handles in use that have the same type, the top byte, as `first`.
    func handles(from first: UInt32) throws -> [UInt32] {
        try list(TPM2_CAP_HANDLES, from: first) { try $0.number() }
    }

    /// The numbers that name a list's entries. A TPM gives them in rising order, and as few at a time as it likes.
    private func list(_ capability: TPM2_CAP, from first: UInt32, entry: (inout TPMReader) throws -> UInt32) throws
        -> [UInt32]
    {
        var all: [UInt32] = []
        var next = first
        while all.count < Self.longestList {
            var (reader, count, hasMore) = try page(of: capability, from: next, count: 127)
            let numbers = try (0..<count).map { _ in try entry(&reader) }
            all += numbers
            guard hasMore, let last = numbers.last, (next..<UInt32.max).contains(last) else { return all }
            next = last + 1
        }
        throw MalformedStructure()
    }

    private func page(of capability: TPM2_CAP, from first: UInt32, count: UInt32) throws
        -> (entries: TPMReader, count: UInt32, hasMore: Bool)
    {
        var more: TPMI_YES_NO = 0
        var reader = try run(.getCapability) {
            Esys_GetCapability(esys, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, capability, first, count, &more, &$0)
        } read: {
            TPMReader(try Marshal.encode(&$0, Tss2_MU_TPMS_CAPABILITY_DATA_Marshal))
        }
        guard try reader.number() == capability else { throw MalformedStructure() }
        let count = try reader.number(UInt32.self)
        return (reader, count, more != 0)
    }
}
