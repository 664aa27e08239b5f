import KeystoreCryptography
import KeystorePOSIX

/// TPMS_NV_PUBLIC, for an index whose Name is made with SHA-256.
package struct NVPublicArea: Equatable, Sendable {
    /// TPMA_NV.
    package struct Attributes: OptionSet, Sendable {
        package static let policyWrite: Attributes = Attributes(rawValue: 1 << 3)
        /// The type TPM_NT_PIN_FAIL: a count of wrong authValues, and the limit at which none is accepted any more.
        package static let pinFail: Attributes = Attributes(rawValue: 8 << 4)
        package static let ownerRead: Attributes = Attributes(rawValue: 1 << 17)
        package static let authRead: Attributes = Attributes(rawValue: 1 << 18)
        package static let noDA: Attributes = Attributes(rawValue: 1 << 25)
        package static let written: Attributes = Attributes(rawValue: 1 << 29)

        package let rawValue: UInt32

        package init(rawValue: UInt32) { self.rawValue = rawValue }
    }

    package let index: UInt32
    package var attributes: Attributes
    package let authPolicy: [UInt8]
    package let size: UInt16

    package init(index: UInt32, attributes: Attributes, authPolicy: [UInt8], size: UInt16) {
        self.index = index
        self.attributes = attributes
        self.authPolicy = authPolicy
        self.size = size
    }

    /// Reads an index with any hash, which it does not keep.
    package init(decoding bytes: [UInt8]) throws(MalformedStructure) {
        var reader = TPMReader(bytes)
        index = try reader.number()
        _ = try reader.number(UInt16.self)
        attributes = try Attributes(rawValue: reader.number())
        authPolicy = try reader.sized()
        size = try reader.number()
    }

    package func name() throws(CryptographyError) -> [UInt8] { try PolicyDigest.name(of: encoded) }

    package var encoded: [UInt8] {
        let head = index.bigEndianBytes + TPMAlgorithm.sha256.encoded + attributes.rawValue.bigEndianBytes
        return head + authPolicy.sized + size.bigEndianBytes
    }
}
