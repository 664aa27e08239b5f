import KeystoreCryptography
import KeystoreText
import TestSupport
import Testing

@Suite struct ASN1Tests {
    @Test(
        arguments: [
            ("00", 0), ("0080", 128), ("ff", -1), ("007fffffffffffffff", Int.max), ("8000000000000000", Int.min),
            ("008000000000000000", nil), ("00ffffffffffffffff", nil), ("ff7fffffffffffffff", nil),
        ] as [(String, Int?)])
    func aNumberIsReadExactlyOrNotAtAll(digits: String, number: Int?) throws {
        let content = try [UInt8](hex: digits)
        let value = try ASN1([0x02, UInt8(content.count)] + content)
        #expect((try? value.integer()) == number)
    }
}
