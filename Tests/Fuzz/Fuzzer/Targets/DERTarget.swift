import KeystoreCryptography
import KeystorePEM
import KeystorePOSIX
import KeystoreX509
import KeystoreX509Revocation

@testable import KeystoreAttestation

/// ASN.1, certificates, revocation lists, PEM, public keys, signatures, and the names in a certificate request.
struct DERTarget: FuzzTarget {
    private let maker: Maker

    init() throws { maker = try Maker() }

    func seeds() throws -> [[UInt8]] {
        let names = [Maker.tpmName, DER.implicit(2, primitive: "a.b".ascii), DER.implicit(7, primitive: [1, 2, 3, 4])]
        let leaf = try maker.issue(for: maker.key, [(.subjectAltName, DER.sequence(names))])
        let rsa = PublicHalf(.rsa(modulus: Array(repeating: 0xC1, count: 256), exponent: [1, 0, 1]))
        return try [
            leaf, [0x10, 1, 0, 0, 0, 0, 0] + maker.root.der, PEM.text("CERTIFICATE", leaf).ascii,
            maker.revocationList(), maker.key.publicKey.der, rsa.der, maker.key.sign(message: []),
            KeyPair(secret: fixedSecret(1), kind: .ed25519).publicHalf.der,
        ]
    }

    func run(_ input: [UInt8]) throws {
        for der in (try? PEM.blocks("CERTIFICATE", in: input)) ?? [] where !der.isEmpty {
            let text = PEM.text("CERTIFICATE", der).ascii
            expect(try PEM.blocks("CERTIFICATE", in: text) == [der], "PEM reads what it wrote")
            readCertificate(der)
        }
        guard let value = try? ASN1(input) else { return try readNames(input.string) }
        expect(value.encoded.elementsEqual(input), "a value knows its bytes")
        try walk(value, depth: 0)
        var revoked = RevokedCertificates()
        try? revoked.add(crl: input)
        if let key = try? PublicHalf(info: value) {
            expect(PublicHalf(der: key.der) == key && !key.description.isEmpty, "a key reads what it wrote")
        }
        if let key = try? PublicKey(der: input) { expect(PublicHalf(der: key.der)?.kind == .p256, "the readers agree") }
        if let (r, s) = try? ECDSASignature.numbers(of: input, size: 32) {
            expect(try ECDSASignature.numbers(of: ECDSASignature.der(r: r, s: s), size: 32) == (r, s), "r and s last")
        }
    }

    private func walk(_ value: ASN1, depth: Int) throws {
        _ = (try? value.boolean(), try? value.bits(), try? value.identifier())
        if let number = try? value.integer(), let first = value.content.first {
            expect(try ASN1(DER.integer(number)).integer() == max(number, 0), "a number reads what it wrote")
            expect((number < 0) == (first >= 0x80), "a number keeps its sign")
        }
        if let time = try? value.time(), (0..<253_402_300_800).contains(time) {
            expect(try ASN1(DER.time(time)).time() == time, "a time reads what it wrote")
        }
        guard depth < 8, let children = try? value.children(of: value.tag) else { return }
        expect(children.flatMap(\.encoded).elementsEqual(value.content), "the children are the whole content")
        for child in children { try walk(child, depth: depth + 1) }
    }

    private func readCertificate(_ der: [UInt8]) {
        guard let certificate = try? Certificate(der: der) else { return }
        _ = (certificate.isAuthority, TPMIdentity(certificate)?.generalName, AttestationKeyTerms(certificate))
        _ = (DistinguishedName.text(of: certificate.subject), AlternativeName.texts(in: certificate))
        _ = try? TPMPolicy.references(to: [certificate])
    }

    private func readNames(_ text: String) throws {
        if let name = try? DistinguishedName(parsing: text) {
            for entry in try ASN1(name.der).children().flatMap({ try $0.children(of: .set) }) {
                let value = try entry.children(atLeast: 2)[1]
                expect(!value.content.isEmpty && !value.content.contains { $0 < 0x20 }, "a name's part is plain text")
            }
        }
        for kind in AlternativeName.allCases where text.utf8.count < 300 {
            guard let name = kind.encode(text), kind != .ip else { continue }
            expect(try ASN1(name).content.allSatisfy { (0x21...0x7E).contains($0) }, "an IA5String is ASCII")
        }
    }
}
