import KeystoreCryptography
import KeystorePOSIX

/// Computes an authPolicy as a SHA-256 policy session would.
package struct PolicyDigest: Sendable {
    package private(set) var bytes: [UInt8] = Array(repeating: 0, count: 32)

    package init() {}

    /// TPM2_PolicyPCR with the selected PCRs' `values` in rising order, and then TPM2_PolicyAuthValue.
    package init(boundTo selection: PCRSelection, values: [[UInt8]]) throws(CryptographyError) {
        let digest = try HashFunction.sha256.hash(Array(values.joined()))
        self = try PolicyDigest().extended(0x17F, selection.encoded + digest).extended(0x16B, [])
    }

    /// TPM2_PolicySigned by `key`, with no policyRef.
    package func signed(by key: PublicArea) throws(CryptographyError) -> PolicyDigest {
        try extended(0x160, Self.name(of: key.encoded)).extended(by: [])
    }

    /// TPM2_PolicySecret with an index's authValue, with no policyRef.
    package func secret(of index: NVPublicArea) throws(CryptographyError) -> PolicyDigest {
        try extended(0x151, index.name()).extended(by: [])
    }

    private func extended(_ command: UInt32, _ arguments: [UInt8]) throws(CryptographyError) -> PolicyDigest {
        try extended(by: command.bigEndianBytes + arguments)
    }

    private func extended(by data: [UInt8]) throws(CryptographyError) -> PolicyDigest {
        var digest = self
        digest.bytes = try HashFunction.sha256.hash(bytes + data)
        return digest
    }

    static func name(of area: [UInt8]) throws(CryptographyError) -> [UInt8] {
        try TPMAlgorithm.sha256.encoded + HashFunction.sha256.hash(area)
    }
}

/// TPML_PCR_SELECTION, of the SHA-256 bank's PCRs 0 to 23.
package struct PCRSelection: Sendable {
    private static let resettable: Set<Int> = [16, 23]

    /// In rising order.
    package let numbers: [Int]

    package init(_ numbers: [Int]) { self.numbers = (0..<24).filter(numbers.contains) }

    /// The values before anything is measured, by the PC Client profile: ones in the PCRs of a dynamic launch, and zeros
    /// in the others.
    package var initialValues: [[UInt8]] {
        numbers.map { Array(repeating: (17...22).contains($0) ? 0xFF : 0, count: 32) }
    }

    /// Whether these values tell one system from another: some PCR has been extended, and is not 16 or 23, which any
    /// program can reset. PCR 0 starts with the locality in its last byte.
    package func identifiesSystem(by values: [[UInt8]]) -> Bool {
        zip(numbers, values).contains { number, value in
            !Self.resettable.contains(number) && value.dropLast().contains { $0 != 0 } && value.contains { $0 != 0xFF }
        }
    }

    package var hasResettable: Bool { numbers.contains(where: Self.resettable.contains) }

    package var encoded: [UInt8] {
        var bitmap: [UInt8] = [0, 0, 0]
        for number in numbers { bitmap[number / 8] |= 1 << (number % 8) }
        return UInt32(1).bigEndianBytes + TPMAlgorithm.sha256.encoded + [3] + bitmap
    }
}
