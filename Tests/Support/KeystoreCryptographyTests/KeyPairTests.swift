import KeystoreCryptography
import SecretMemory
import Testing

@Suite struct KeyPairTests {
    @Test func anRSAKeyIsRebuiltFromItsNumbers() throws {
        let pkcs8 = try KeyPair(generating: .rsa2048).pkcs8()
        let numbers = try ASN1(pkcs8.disclosed).children()[2].inner().children().map {
            try SecretBytes(copying: $0.magnitude())
        }
        let rebuilt = try KeyPair(
            n: numbers[1], e: numbers[2], d: numbers[3], p: numbers[4], q: numbers[5], qInv: numbers[8])
        #expect(try rebuilt.pkcs8() == pkcs8)
    }
}
