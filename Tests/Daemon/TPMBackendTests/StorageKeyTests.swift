import KeystoreTPMStructures
import Testing

@testable import TPMBackend

struct StorageKeyTests {
    @Test(arguments: [PublicArea.eccStorageKey, .rsaStorageKey])
    func isFitOnlyWithEveryAttributeOfAParent(key: PublicArea) {
        #expect(key.isFitStorageKey)
        let decisive: [PublicArea.Attributes] = [
            .fixedTPM, .fixedParent, .sensitiveDataOrigin, .userWithAuth, .noDA, .restricted, .decrypt, .sign,
        ]
        for attribute in decisive {
            #expect(!PublicArea(key.body, key.attributes.symmetricDifference(attribute)).isFitStorageKey)
        }
    }

    @Test func isFitOnlyWithStrongAlgorithms() throws {
        func isFit(_ body: PublicArea.Body) -> Bool {
            PublicArea(body, PublicArea.eccStorageKey.attributes).isFitStorageKey
        }
        // 3 to 5 are P-256, P-384 and P-521.
        let curves = [1, 2, 3, 4, 5, 0x10, 0x20].filter {
            isFit(.ecc(cipher: .aes128CFB, scheme: .null, curve: $0, kdf: .null, x: [], y: []))
        }
        #expect(curves == [3, 4, 5])
        #expect(!isFit(.rsa(cipher: .aes128CFB, scheme: .null, bits: 1024, exponent: 0, modulus: [])))
        #expect(!isFit(.keyedHash(scheme: .null, digest: [])))
        var namedWithSHA1 = PublicArea.eccStorageKey.encoded
        namedWithSHA1[3] = 0x04
        #expect(try !PublicArea(decoding: namedWithSHA1).isFitStorageKey)
    }
}
