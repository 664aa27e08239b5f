import CPKCS11
import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import Testing

@testable import PKCS11

private func key(_ kind: PublicHalf.Kind, alias: String = "pkcs11/key", purpose: Purpose = .sign) throws -> Key {
    Key(
        alias: alias, owner: "uid:1000", id: "00", algorithm: Algorithm(rawValue: kind.rawValue), purpose: purpose,
        securityLevel: .software, publicKey: try KeyPair(generating: kind).publicHalf.der, policy: Policy(),
        origin: .generated, created: 0)
}

private func ecdsa(_ kind: PublicHalf.Kind) throws -> Signing {
    try Signing(
        CK_MECHANISM(mechanism: CKM_ECDSA, pParameter: nil, ulParameterLen: 0), with: kind)
}

private func bytes(_ byte: UInt8, _ count: Int) -> [UInt8] { Array(repeating: byte, count: count) }

@Suite struct SigningTests {
    @Test(arguments: [PublicHalf.Kind.p256, .p384], [(0, 0), (1, 0), (0, 1), (2, 3), (31, 31)])
    func shortNumbersKeepTheirPlaces(kind: PublicHalf.Kind, zeros: (r: Int, s: Int)) throws {
        let r = bytes(0, zeros.r) + bytes(0x91, kind.size - zeros.r)
        let s = bytes(0, zeros.s) + bytes(0x17, kind.size - zeros.s)
        #expect(try ecdsa(kind).encode(ECDSASignature.der(r: r, s: s)) == r + s)
    }

    @Test func aMalformedSignatureIsTheDevicesFault() throws {
        let tooLong = try ECDSASignature.der(r: bytes(1, 33), s: [1])
        let negative: [UInt8] = [0x30, 0x06, 0x02, 0x01, 0x80, 0x02, 0x01, 0x01]
        let overrun: [UInt8] = [0x30, 0x06, 0x02, 0x01, 0x01, 0x02, 0x09, 0x01]
        let trailing: [UInt8] = [0x30, 0x07, 0x02, 0x01, 0x01, 0x02, 0x01, 0x01, 0x00]
        for der in [[], [0x30, 0x00], [0x30, 0x03, 0x02, 0x01, 0x01], tooLong, negative, overrun, trailing] {
            #expect(throws: Failure(CKR_DEVICE_ERROR)) { try ecdsa(.p256).encode(der) }
        }
    }

    @Test func aDigestOfAnyLengthKeepsItsValue() throws {
        let (short, long) = try (ecdsa(.p384), ecdsa(.p256))
        try bytes(7, 32).withUnsafeBytes(short.add)
        for part in [bytes(1, 30), bytes(2, 30), bytes(3, 4)] { try part.withUnsafeBytes(long.add) }
        #expect(try short.finish() == .digest(bytes(0, 16) + bytes(7, 32), .sha384, nil))
        #expect(try long.finish() == .digest(bytes(1, 30) + bytes(2, 2), .sha256, nil))
    }

    @Test func onlyKeysUnderThePrefixThatSignOrAgreeAreOffered() throws {
        for alias in ["pkcs11", "pkcs110", "PKCS11/key", "ssh/pkcs11/key"] {
            #expect(try KeyEntry(key(.p256, alias: alias)) == nil)
        }
        #expect(try KeyEntry(key(.p256, purpose: .seal)) == nil)
        // A combining mark would join the slash into one character.
        #expect(try KeyEntry(key(.p256, alias: "pkcs11/\u{301}"))?.label == [0xCC, 0x81])
    }
}
