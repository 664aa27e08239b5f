import KeystoreCryptography
import KeystoreText
import SecretMemory
import TestSupport
import Testing

/// One P-256 key in the three forms that the openssl command writes, and its signature over "message".
private enum FromOpenSSL {
    static let named = """
        3059301306072a8648ce3d020106082a8648ce3d03010703420004a29322a47897853c780f557d69e425d3434478e5afba2c0471
        46fc70a5014bd00dd546b8294856c4c0165bb4aa3adb3b2f7596176fdcfd238599b33d32686e95
        """
    static let compressed = """
        3039301306072a8648ce3d020106082a8648ce3d03010703220003a29322a47897853c780f557d69e425d3434478e5afba2c0471
        46fc70a5014bd0
        """
    static let explicit = """
        3082014b3082010306072a8648ce3d02013081f7020101302c06072a8648ce3d0101022100ffffffff0000000100000000000000
        0000000000ffffffffffffffffffffffff305b0420ffffffff00000001000000000000000000000000ffffffffffffffffffffff
        fc04205ac635d8aa3a93e7b3ebbd55769886bc651d06b0cc53b0f63bce3c3e27d2604b031500c49d360886e704936a6678e1139d
        26b7819f7e900441046b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c2964fe342e2fe1a7f9b8ee7eb
        4a7c0f9e162bce33576b315ececbb6406837bf51f5022100ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2
        fc63255102010103420004a29322a47897853c780f557d69e425d3434478e5afba2c047146fc70a5014bd00dd546b8294856c4c0
        165bb4aa3adb3b2f7596176fdcfd238599b33d32686e95
        """
    static let signature = """
        30440220610c03b7f1b13aaed69551326b2fc4802a50f718604daa623d267f21f05ded0102206e9d2e4de21156937ecdd8729286
        4e123453e85232824a09cf3a3fba4c14b2ce
        """
}

struct KeyTests {
    @Test(arguments: [FromOpenSSL.named, FromOpenSSL.compressed])
    func readsBothFormsOfPointAsOneKey(form: String) throws {
        let key = try PublicKey(der: [UInt8](hex: form))
        let (signature, digest) = try (
            [UInt8](hex: FromOpenSSL.signature), HashFunction.sha256.hash(Array("message".utf8))
        )
        #expect(try key.der == [UInt8](hex: FromOpenSSL.named))
        #expect(try key.isValid(signature: signature, forDigest: digest))
        #expect(try !key.isValid(signature: signature, forDigest: digest.reversed()))
        #expect(try !key.isValid(signature: [], forDigest: digest))
    }

    @Test func refusesMalformedOffCurveAndExplicitKeys() throws {
        let (named, compressed) = try ([UInt8](hex: FromOpenSSL.named), [UInt8](hex: FromOpenSSL.compressed))
        var bad = [try [UInt8](hex: FromOpenSSL.explicit), named + [0], compressed + [0]]
        bad.append(Array(named.dropLast(64)) + [UInt8](repeating: 0, count: 64))
        bad.append(Array(compressed.dropLast(33)) + [UInt8](repeating: 0, count: 33))
        // No point on P-256 has x = 1.
        bad.append(Array(compressed.dropLast(32)) + [UInt8](repeating: 0, count: 31) + [1])
        for index in named.indices {
            var changed = named
            changed[index] ^= 2
            bad += [changed, Array(named[..<index])]
        }
        for der in bad { #expect(throws: CryptographyError.invalidKey) { try PublicKey(der: der) } }
    }

    @Test func refusesToAgreeWithAPointOfSmallOrder() throws {
        let (key, zero) = try (PrivateKey(generatingOn: .x25519), [UInt8](repeating: 0, count: 32))
        #expect(throws: CryptographyError.invalidKey) { try key.agree(with: PublicKey(curve: .x25519, point: zero)) }
    }

    @Test func aKeyRebuiltFromItsScalarIsTheSameKey() throws {
        let (key, peer) = try (PrivateKey(generatingOn: .p256), PrivateKey(generatingOn: .p256))
        let (rebuilt, digest) = try (PrivateKey(scalar: key.scalar(), publicKey: key.publicKey), Random.bytes(32))
        #expect(try rebuilt.agree(with: peer.publicKey) == peer.agree(with: key.publicKey))
        #expect(try key.publicKey.isValid(signature: rebuilt.sign(digest: digest), forDigest: digest))
    }

    @Test(arguments: [
        ("01", "7f", "3006 020101 02017f"), ("000001", "0100", "3007 020101 02020100"),
        ("80", "ff01", "3009 02020080 020300ff01"), ("000080", "007f", "3007 02020080 02017f"),
    ])
    func writesSignaturesAsMinimalPositiveIntegers(r: String, s: String, der: String) throws {
        #expect(try ECDSASignature.der(r: [UInt8](hex: r), s: [UInt8](hex: s)) == [UInt8](hex: der))
    }
}
