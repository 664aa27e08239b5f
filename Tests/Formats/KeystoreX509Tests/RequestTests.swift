import KeystoreCryptography
import KeystoreX509
import Testing

private func shown(_ subject: String) throws -> String {
    try DistinguishedName.text(of: ASN1(DistinguishedName(parsing: subject).der))
}

@Test(arguments: [
    ("/O=Example/CN=web", "CN=web,O=Example"), (" cn = web , organizationName = Example ", "CN=web,O=Example"),
    (#"CN="a, b""#, #"CN=a\, b"#), (#"CN=Zo\C3\AB"#, "CN=Zoë"), (#"/CN=a\/b"#, "CN=a/b"), ("O=b+CN=a", "CN=a+O=b"),
])
func aSubjectIsReadInEitherForm(subject: String, expected: String) throws {
    #expect(try shown(subject) == expected)
}

@Test(arguments: [
    ("CN=a/O=b", "mixes slashes"), ("web", "TYPE=value"), ("XY=a", "not a known part"), ("C=DEU", "3 characters"),
    ("C=Ä1", "cannot hold"), ("CN=#0C", "encoded bytes"), (#"CN="a"#, "not closed"), (#"CN=a\"#, "backslash"),
])
func aFaultySubjectIsRefusedWithItsCause(subject: String, cause: String) {
    let error = #expect(throws: X509Error.self) { try DistinguishedName(parsing: subject) }
    #expect(error?.description.contains(cause) == true && error?.nextStep != nil)
}

@Test func anAlternativeNameMustBeOfItsKind() {
    #expect(AlternativeName.dns.encode("*.A.b") == [0x82, 5] + Array("*.a.b".utf8))
    #expect(AlternativeName.ip.encode("192.0.2.1") == [0x87, 4, 192, 0, 2, 1])
    #expect(AlternativeName.email.encode("A@b.c") == [0x81, 5] + Array("A@b.c".utf8))
    for text in ["192.0.2.1", "a..b", "-a.b", "ä.b", "a.*.b"] { #expect(AlternativeName.dns.encode(text) == nil) }
    for text in ["a.b", "a@b@c", "@b.c"] { #expect(AlternativeName.email.encode(text) == nil) }
    #expect(AlternativeName.ip.encode("192.0.2") == nil)
}

@Test(arguments: ["/CN=web", ""])
func aRequestSignsItsBodyAndItsOnlyNameIsCritical(subject: String) throws {
    let pair = try KeyPair(generating: .p256)
    let name = try #require(AlternativeName.dns.encode("a.b"))
    let request = try #require(try CertificateRequest(subject: DistinguishedName(parsing: subject), names: [name]))
    let der = try request.der(for: pair.publicHalf, hash: .sha256, padding: nil) {
        try pair.sign(.digest(HashFunction.sha256.hash($0), .sha256, .pkcs1))
    }
    let parts = try ASN1(der).children(atLeast: 3)
    #expect(try pair.publicHalf.isValid(signature: parts[2].bits(), for: Array(parts[0].encoded), hash: .sha256))
    #expect(try parts[1].children()[0].identifier() == .ecdsaWithSHA256)
    let tail =
        DER.identifier(.subjectAltName) + (subject.isEmpty ? [1, 1, 0xFF] : []) + DER.octets(DER.sequence([name]))
    #expect(Array(parts[0].encoded.suffix(tail.count)) == tail)
}

@Test func aRequestMustNameSomeone() throws {
    #expect(try CertificateRequest(subject: DistinguishedName(parsing: " "), names: []) == nil)
}
