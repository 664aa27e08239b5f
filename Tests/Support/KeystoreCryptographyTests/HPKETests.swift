import KeystoreJSON
import KeystoreText
import SecretMemory
import TestSupport
import Testing

@testable import KeystoreCryptography

struct HPKETests {
    let hpke = HPKE(curve: .p256, cipher: .aes256GCM, info: [1])

    @Test(.needsSamples)
    func givesTheAnswersOfRFC9180() throws {
        let file = try PublicData.read("vectors/rfc9180-a.1.1.json")
        let vector = try JSON(parsing: SecretBytes(copying: file), maxValues: 1000)
        let first = try #require(try [JSON](json: vector["encryptions"] ?? .null, .ignoreUnknown).first)
        func field(_ name: String, of json: JSON) throws -> [UInt8] {
            try [UInt8](hex: String(json: json[name] ?? .null, .ignoreUnknown))
        }
        let hpke = HPKE(curve: .x25519, cipher: .aes128GCM, info: try field("info", of: vector))
        let recipient = try PrivateKey(x25519: SecretBytes(copying: field("skRm", of: vector)))
        let ephemeral = try PrivateKey(x25519: SecretBytes(copying: field("skEm", of: vector)))
        let (plaintext, context) = try (field("pt", of: first), field("aad", of: first))
        let expected = try field("enc", of: vector) + field("ct", of: first)
        let sealed = try hpke.seal(plaintext, to: recipient.publicKey, associatedData: context, ephemeral: ephemeral)
        #expect(sealed == expected)
        #expect(try hpke.open(expected, with: recipient, associatedData: context).disclosed == plaintext)
    }

    @Test(arguments: [0, 1, 16, 70_000])
    func opensWhatItSealedAndNeverSealsAlike(count: Int) throws {
        var random = SeededGenerator(seed: 1)
        let (key, plaintext) = (try PrivateKey(generatingOn: .p256), random.bytes(count))
        let sealed = try hpke.seal(plaintext, to: key.publicKey, associatedData: [2])
        #expect(sealed.count == count + hpke.overhead)
        #expect(try hpke.open(sealed, with: key, associatedData: [2]).disclosed == plaintext)
        #expect(try hpke.seal(plaintext, to: key.publicKey, associatedData: [2]) != sealed)
    }

    @Test func refusesAnyChange() throws {
        let key = try PrivateKey(generatingOn: .p256)
        let sealed = try hpke.seal([1, 2, 3] as [UInt8], to: key.publicKey, associatedData: [2])
        func expectRefusal(_ hpke: HPKE, _ bytes: [UInt8], _ key: PrivateKey, _ context: [UInt8]) {
            #expect(throws: CryptographyError.notAuthentic) { try hpke.open(bytes, with: key, associatedData: context) }
        }
        for index in sealed.indices {
            var changed = sealed
            changed[index] ^= 1
            expectRefusal(hpke, changed, key, [2])
            expectRefusal(hpke, Array(sealed[..<index]), key, [2])
        }
        expectRefusal(hpke, sealed + [0], key, [2])
        expectRefusal(hpke, sealed, key, [])
        expectRefusal(hpke, sealed, try PrivateKey(generatingOn: .p256), [2])
        expectRefusal(HPKE(curve: .p256, cipher: .aes256GCM, info: []), sealed, key, [2])
    }

    @Test func aFailedOpenLeavesNoPlaintextInTheOutput() throws {
        let (aead, nonce) = (try AEAD(aesGCM: Random.secret(32)), try Random.bytes(12))
        let sealed = try aead.seal([7, 7, 7] as [UInt8], nonce: nonce, associatedData: [1])
        var output: [UInt8] = [9, 9, 9]
        #expect(throws: CryptographyError.notAuthentic) {
            try output.withUnsafeMutableBytes { try aead.open(sealed, nonce: nonce, associatedData: [], into: $0) }
        }
        #expect(output == [0, 0, 0])
    }
}
