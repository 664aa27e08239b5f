import KeystoreCryptography
import SecretMemory
import Testing

struct NormalizationTests {
    func secret(_ text: String) -> SecretBytes { SecretBytes(copying: text.utf8) }

    @Test(arguments: [("", ""), ("a\0b", "a\0b"), ("e\u{301}\u{FF11}\u{FB01}", "\u{E9}1fi")])
    func composesAndKeepsEveryCharacter(typed: String, normal: String) {
        #expect(secret(typed).normalized == secret(normal))
    }

    @Test func refusesWhatIsNotUTF8OrIsTooLongToSort() {
        #expect(SecretBytes(copying: [0xED, 0xA0, 0x80]).normalized == nil)
        #expect(secret(String(repeating: "\u{301}\u{316}", count: 2048)).decomposed?.count == 8192)
        #expect(secret(String(repeating: "\u{301}\u{316}", count: 2049)).decomposed == nil)
    }
}
