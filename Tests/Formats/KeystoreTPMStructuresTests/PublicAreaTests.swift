import KeystoreTPMStructures
import KeystoreText
import TestSupport
import Testing

struct PublicAreaTests {
    /// An RSA storage key, an ECDSA key and an HMAC key, field by field as in part 2 of the TPM 2.0 specification.
    static let samples = [
        "0001 000b 00030472 0000 0006 0080 0043 0010 0800 00000000 0002 abcd",
        "0023 000b 00040072 0002 0102 0010 0018 000b 0003 0010 0001 07 0002 0809",
        "0008 000b 00040072 0000 0005 000b 0001 ff",
    ]

    @Test func readsEachField() throws {
        let area = try PublicArea(decoding: [UInt8](hex: Self.samples[0]))
        #expect(area.body == .rsa(cipher: .aes128CFB, scheme: .null, bits: 2048, exponent: 0, modulus: [0xAB, 0xCD]))
        #expect(
            area.attributes == [
                .fixedTPM, .fixedParent, .sensitiveDataOrigin, .userWithAuth, .noDA, .restricted, .decrypt,
            ])
    }

    @Test(arguments: samples)
    func roundTripsAndRefusesCutOrLongerInput(sample: String) throws {
        let bytes = try [UInt8](hex: sample)
        #expect(try PublicArea(decoding: bytes).encoded == bytes)
        for bad in bytes.indices.map({ Array(bytes[..<$0]) }) + [bytes + [0]] {
            #expect(throws: MalformedStructure()) { try PublicArea(decoding: bad) }
        }
    }

    @Test(arguments: samples)
    func mutatedInputIsRefusedOrWrittenBackUnchanged(sample: String) throws {
        var random = SeededGenerator(seed: 7)
        let original = try [UInt8](hex: sample)
        let accepted = (0..<1000).map { _ in random.mutation(of: original) }.compactMap { bytes in
            (try? PublicArea(decoding: bytes)).map { (bytes: bytes, area: $0) }
        }
        #expect(!accepted.isEmpty)
        for (bytes, area) in accepted { #expect(area.encoded == bytes) }
    }

    @Test func padsShortCoordinatesAndRefusesLongOnes() {
        let zeros = [UInt8](repeating: 0, count: 31)
        let point = Array([[4], zeros, [7], zeros, [8]].joined())
        #expect(PublicArea(.p256(x: [7], y: [8]), []).key?.numbers == .ec(bits: 256, point: point))
        #expect(PublicArea(.p256(x: zeros + [1, 2], y: [8]), []).key == nil)
    }
}
