import KeystoreCryptography
import KeystorePOSIX
import KeystoreTPMStructures

/// The TPM's structures, and what is computed from a stranger's.
struct TPMTarget: FuzzTarget {
    func seeds() throws -> [[UInt8]] {
        let modulus = [UInt8](repeating: 0xC1, count: 256)
        let rsa = PublicArea.Body.rsa(cipher: .aes256CFB, scheme: .null, bits: 2048, exponent: 0, modulus: modulus)
        let hmac = PublicArea(.keyedHash(scheme: .hmacSHA256, digest: [1, 2, 3]), .sign, authPolicy: [4, 5])
        return try [
            Self.area(of: fixedKey(1), .decrypt, cipher: .aes128CFB).encoded, PublicArea(rsa, .decrypt).encoded,
            hmac.encoded, Self.certifyInfo(name: hmac.name(), extraData: [1]),
            NVPublicArea(index: 0x0180_0000, attributes: .pinFail, authPolicy: [1], size: 8).encoded,
        ]
    }

    /// Of a key that was made in the TPM.
    static func area(of key: PrivateKey, _ attributes: PublicArea.Attributes, cipher: Scheme = .null) -> PublicArea {
        let (x, y) = key.publicKey.coordinates
        return PublicArea(
            .p256(cipher: cipher, x: x, y: y), [attributes, .fixedTPM, .fixedParent, .sensitiveDataOrigin])
    }

    static func certifyInfo(name: [UInt8], extraData: [UInt8]) -> [UInt8] {
        let (head, clock): ([UInt8], [UInt8]) = ([0xFF, 0x54, 0x43, 0x47, 0x80, 0x17], Array(repeating: 0, count: 25))
        return Array([head, name.sized, extraData.sized, clock, name.sized, name.sized].joined())
    }

    func run(_ input: [UInt8]) throws {
        if let index = try? NVPublicArea(decoding: input) {
            expect(input[6...].starts(with: index.encoded[6...]), "an index keeps all but its hash")
        }
        if (try? CertifyInfo(decoding: input)) != nil {
            expect(input.starts(with: [0xFF] + "TCG".ascii), "only the TPM's own statements are read")
            expect((try? CertifyInfo(decoding: input + [0])) == nil, "nothing may follow a statement")
        }
        guard let area = try? PublicArea(decoding: input) else { return }
        expect(area.encoded == input, "a Name covers the very bytes that were given")
        expect(try PublicArea(decoding: area.template.encoded) == area.template, "a template reads what it wrote")
        if let key = area.key { expect(PublicHalf(der: key.der) == key, "an area's key can be written") }
        _ = try? Credential(of: fixedSecret(1), for: area, to: area)
        _ = try? Duplicate(of: area, number: fixedSecret(1), authorization: fixedSecret(2))
    }
}
