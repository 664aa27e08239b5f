import KeystoreCryptography
import KeystorePEM
import KeystorePOSIX
import KeystoreText
import KeystoreX509
import SecretMemory

/// What a set of CRLs revokes. The administrator supplies them and they can only refuse, so they are not authenticated.
///
/// A list is obeyed in full or refused. Lists only add up, so a delta or a list of part of an issuer's certificates
/// needs nothing special.
package struct RevokedCertificates: Sendable {
    private static let reasonCode: ObjectID = [2, 5, 29, 21]
    private static let certificateIssuer: ObjectID = [2, 5, 29, 29]
    /// Beside those two, the ones that change nothing here: the issuer's other names, the list's number, an invalidity
    /// date, the mark of a delta, the list's scope and the signer's key.
    private static let known: [ObjectID] =
        [reasonCode, certificateIssuer] + [18, 20, 24, 27, 28, 35].map { [2, 5, 29, $0] }
    private static let removeFromCRL: Int = 8

    private var references: Set<String> = []
    /// The earliest time at which one of the lists promised a newer one.
    package private(set) var nextUpdate: Int?

    package init() {}

    /// Takes every list in a PEM or DER file, and refuses one in which a list could be passed over.
    package mutating func add(file: [UInt8]) throws(X509Error) {
        let lists = try X509File.items("X509 CRL", in: file)
        let isComplete: Bool
        if file.starts(with: lists.joined()) {
            isComplete = file.dropFirst(lists.joined().count).allSatisfy { $0 <= 0x20 }
        } else {
            let blocks = PEMBlock.all(in: SecretBytes(copying: file)).count {
                [.revocationList, .pkcs7].contains($0.kind)
            }
            // A list in DER starts with two bytes that UTF-8 never has together.
            let hasDER = zip(file, file.dropFirst()).contains { $0 == 0x30 && (0x81...0x84).contains($1) }
            isComplete = blocks == lists.count && !hasDER
        }
        guard isComplete else {
            throw X509Error("after \(lists.count) of its lists, the rest is damaged or in another format")
        }
        do {
            for list in lists { try add(crl: list) }
        } catch {
            throw error as? X509Error ?? X509Error("a revocation list is missing or malformed")
        }
    }

    package mutating func add(crl der: [UInt8]) throws {
        let fields = Array(try ASN1(der).children(atLeast: 3)[0].children().drop { $0.tag == .integer })
        guard fields.count >= 3 else { throw MalformedASN1() }
        _ = try fields[2].time()
        var rest = fields[3...]
        func take(_ tags: ASN1.Tag...) -> ASN1? {
            rest.first.map { tags.contains($0.tag) } == true ? rest.popFirst() : nil
        }
        if let next = try? take(.utcTime, .generalizedTime)?.time() { nextUpdate = min(next, nextUpdate ?? next) }
        let entries = try take(.sequence)?.children() ?? []
        _ = try Self.extensions(take(.context(0))?.inner())
        guard rest.isEmpty else { throw MalformedASN1() }
        try add(entries, ofListBy: fields[1])
    }

    package func contains(anyOf chain: [String]) -> Bool { !references.isDisjoint(with: chain) }

    /// How a certificate is remembered, so that it can be checked against later lists.
    package static func reference(issuer: ASN1, serial: [UInt8]) throws -> String {
        try "\(IssuerName(issuer).digest):\(serial.hex)"
    }

    /// Every way in which a release has remembered it.
    package static func spellings(of certificate: Certificate) -> [String] {
        ((try? IssuerName(certificate.issuer).digests) ?? []).map { "\($0):\(certificate.serial.hex)" }
    }

    /// In an indirect list, an entry that names an issuer does so for those after it too (RFC 5280, 5.3.3).
    private mutating func add(_ entries: [ASN1], ofListBy signer: ASN1) throws {
        var issuers = try IssuerName(signer).digests
        for entry in entries {
            let parts = try entry.children(atLeast: 2)
            guard parts.count <= 3 else { throw MalformedASN1() }
            let extensions = try Self.extensions(parts.dropFirst(2).first)
            guard try extensions[Self.reasonCode]?.inner().integer() != Self.removeFromCRL else {
                throw X509Error("a delta list takes a revocation back, which only the issuer's full list can do here")
            }
            if let names = try extensions[Self.certificateIssuer]?.inner().children() {
                issuers = try names.filter { $0.tag == .context(4) }.flatMap { try IssuerName($0.inner()).digests }
                guard !issuers.isEmpty else {
                    throw X509Error("a list names an issuer, but not by its distinguished name")
                }
            }
            let serial = try parts[0].magnitude().hex
            for issuer in issuers { references.insert("\(issuer):\(serial)") }
        }
    }

    /// The values by their ids. A critical extension that is not known may change what the list means.
    private static func extensions(_ list: ASN1?) throws -> [ObjectID: ASN1] {
        try (list?.children() ?? []).reduce(into: [:]) { values, item in
            let parts = try item.children(atLeast: 2)
            let id = try parts[0].identifier()
            guard try parts.count == 2 || !parts[1].boolean() || known.contains(id) else {
                throw X509Error("a revocation list has a critical extension that is not supported")
            }
            guard values.updateValue(parts[parts.count - 1], forKey: id) == nil else { throw MalformedASN1() }
        }
    }
}
