import KeystoreCryptography
import KeystorePEM
import KeystoreX509
import KeystoreX509Revocation
import Testing

private func name(_ values: [UInt8]...) -> [UInt8] {
    DER.sequence(values.map { DER.set([DER.sequence([DER.identifier([2, 5, 4, 11]), $0])]) })
}

private func item(_ arc: Int, _ value: [UInt8], isCritical: Bool = true) -> [UInt8] {
    DER.sequence([DER.identifier([2, 5, 29, arc]), isCritical ? DER.boolean(true) : [], DER.octets(value)])
}

private func issuedBy(_ name: [UInt8]) -> [UInt8] { item(29, DER.sequence([DER.explicit(4, name)])) }

private func entry(_ serial: Int, _ extensions: [UInt8]...) -> [UInt8] {
    DER.sequence([DER.integer(serial), DER.time(0), extensions.isEmpty ? [] : DER.sequence(extensions)])
}

private let (signer, first, second) = (name(DER.text("signer")), name(DER.text("first")), name(DER.text("second")))

private func list(by issuer: [UInt8] = signer, _ entries: [UInt8]..., extensions: [[UInt8]] = []) -> [UInt8] {
    let algorithm = DER.sequence([DER.identifier(.ecdsaWithSHA256)])
    let tail = extensions.isEmpty ? [] : DER.explicit(0, DER.sequence(extensions))
    let signed = DER.sequence([DER.integer(1), algorithm, issuer, DER.time(0), DER.sequence(entries), tail])
    return DER.sequence([signed, algorithm, DER.bits(Array(repeating: 7, count: 72))])
}

private func pem(_ list: [UInt8], label: String = "X509 CRL") -> [UInt8] { Array(PEM.text(label, list).utf8) }

/// Which of the serials 1 to 4 the file revokes.
private func revoked(of issuer: [UInt8] = signer, in file: [UInt8]) throws -> [UInt8] {
    var lists = RevokedCertificates()
    try lists.add(file: file)
    return try (1...4).filter {
        let reference = try RevokedCertificates.reference(issuer: ASN1(issuer), serial: [$0])
        return lists.contains(anyOf: [reference])
    }
}

@Test func anEntrysIssuerHoldsUntilTheNextIsNamed() throws {
    let indirect = item(28, DER.sequence([DER.implicit(4, primitive: [0xFF])]))
    let file = list(entry(1), entry(2, issuedBy(first)), entry(3), entry(4, issuedBy(second)), extensions: [indirect])
    #expect(try [signer, first, second].map { try revoked(of: $0, in: file) } == [[1], [2, 3], [4]])
}

@Test func everyListOfAFileCountsADeltaToo() throws {
    let base = list(entry(1, item(21, DER.enumerated(6))), extensions: [item(99, DER.null, isCritical: false)])
    let delta = list(entry(2), extensions: [item(27, DER.integer(1))])
    #expect(try revoked(in: base + delta + [0x0A]) == [1, 2])
    #expect(try revoked(in: pem(base) + Array("Böse CRL\r\n".utf8) + pem(delta)) == [1, 2])
}

@Test func whatCannotBeObeyedIsRefused() {
    let sound = list(entry(1))
    let files = [
        list(entry(1), extensions: [item(99, DER.null)]), list(entry(1, item(99, DER.null))),
        list(entry(1, item(21, DER.enumerated(8)))), list(entry(1, issuedBy(first), issuedBy(second))),
        list(entry(1, item(29, DER.sequence([DER.implicit(2, primitive: Array("ca.example".utf8))])))),
        sound + sound.dropLast(), sound + [0x0A] + sound, sound + pem(sound), pem(sound) + sound,
        pem(sound) + pem(sound, label: "CRL"),
    ]
    for (index, file) in files.enumerated() {
        #expect(throws: X509Error.self, "file \(index)") { try revoked(in: file) }
    }
}

@Test func anIssuerIsFoundHoweverItIsSpelled() throws {
    let latin: [UInt8] = [0x5A, 0x6F, 0xEB, 0x20, 0x43, 0x41]
    let spellings: [[UInt8]] = [
        DER.text("Zoë CA"), DER.text(" ZOE\u{308}   ca "), [0x14, 6] + latin, [0x1E, 12] + latin.flatMap { [0, $0] },
        [0x1C, 24] + latin.flatMap { [0, 0, 0, $0] },
    ]
    for listed in spellings {
        let file = list(by: name(listed, DER.text("TPM")), entry(3))
        for own in spellings { #expect(try revoked(of: name(DER.text("tpm"), own), in: file) == [3]) }
        #expect(try revoked(of: name(DER.text("Zoe CA"), DER.text("TPM")), in: file) == [])
    }
}

@Test func aReferenceOfTheFirstReleaseIsStillRevoked() throws {
    var lists = RevokedCertificates()
    try lists.add(crl: list(by: name(DER.text("Dropped"), DER.text("Two  Blanks")), entry(1)))
    let stored = try HashFunction.sha256.hash(
        DER.set([DER.sequence([DER.identifier([2, 5, 4, 11]), DER.text("two  blanks")])]))
    let hex = stored.map { String($0 >> 4, radix: 16) + String($0 & 15, radix: 16) }.joined()
    #expect(lists.contains(anyOf: [hex + ":01"]))
}
