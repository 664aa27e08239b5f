import KeystoreCryptography
import Testing

@Test(arguments: [PublicHalf.Kind.p256, .p384, .ed25519])
func aPairsPublicHalfKeepsItsKindThroughDER(kind: PublicHalf.Kind) throws {
    let half = try KeyPair(generating: kind).publicHalf
    #expect(PublicHalf(der: half.der) == half && half.kind == kind)
    #expect(PublicHalf(der: half.der + [0]) == nil)
}

@Test func onlyWhatAKeystoreHoldsHasAKind() {
    func bytes(_ first: UInt8, _ count: Int) -> [UInt8] { [first] + Array(repeating: 1, count: count - 1) }
    #expect(PublicHalf(.rsa(modulus: bytes(0x80, 256), exponent: [3])).kind == .rsa2048)
    let others: [PublicHalf.Numbers] = [
        .rsa(modulus: bytes(0x7F, 256), exponent: [3]), .rsa(modulus: bytes(0x80, 640), exponent: [3]),
        .rsa(modulus: bytes(0x80, 256), exponent: bytes(1, 5)), .ec(bits: 256, point: bytes(2, 33)),
        .ec(bits: 256, point: bytes(6, 65)), .ec(bits: 384, point: bytes(4, 65)), .ec(bits: 521, point: bytes(4, 133)),
    ]
    for key in others.map(PublicHalf.init(_:)) { #expect(key.kind == nil && PublicHalf(der: key.der) == key) }
}
