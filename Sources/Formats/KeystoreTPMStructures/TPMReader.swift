import KeystorePOSIX

/// The bytes are not the TPM structure that was expected.
package struct MalformedStructure: Error, Equatable {
    package init() {}
}

/// Reads the TPM's canonical form: big-endian numbers, and buffers that follow their 16-bit length.
package struct TPMReader {
    private var rest: ArraySlice<UInt8>

    package init(_ bytes: [UInt8]) { rest = bytes[...] }

    package mutating func number<Number: FixedWidthInteger & UnsignedInteger>(
        _: Number.Type = Number.self
    ) throws(MalformedStructure) -> Number {
        try bytes(Number.bitWidth / 8).reduce(0) { $0 << 8 | Number($1) }
    }

    /// A TPM2B.
    package mutating func sized() throws(MalformedStructure) -> [UInt8] { try bytes(Int(number(UInt16.self))) }

    package mutating func bytes(_ count: Int) throws(MalformedStructure) -> [UInt8] {
        guard count <= rest.count else { throw MalformedStructure() }
        defer { rest = rest.dropFirst(count) }
        return Array(rest.prefix(count))
    }

    package func finish() throws(MalformedStructure) {
        guard rest.isEmpty else { throw MalformedStructure() }
    }
}

extension [UInt8] {
    /// These bytes as a TPM2B. No TPM structure comes near the 65,535 bytes that one can hold.
    package var sized: [UInt8] { UInt16(clamping: count).bigEndianBytes + self }
}
