/// TPMS_ATTEST from TPM2_Certify: the TPM's word that an object of this Name is loaded in it.
package struct CertifyInfo: Sendable {
    /// A restricted key signs nothing from outside that starts with this.
    private static let magic: UInt32 = 0xFF54_4347
    private static let certify: UInt16 = 0x8017
    /// The clock and the firmware version.
    private static let skipped: Int = 17 + 8

    package let extraData: [UInt8]
    package let name: [UInt8]

    /// Fails for anything that the TPM did not generate, and for any other kind of statement.
    package init(decoding bytes: [UInt8]) throws(MalformedStructure) {
        var reader = TPMReader(bytes)
        guard try reader.number() == Self.magic, try reader.number() == Self.certify else { throw MalformedStructure() }
        _ = try reader.sized()
        extraData = try reader.sized()
        _ = try reader.bytes(Self.skipped)
        name = try reader.sized()
        _ = try reader.sized()
        try reader.finish()
    }
}
