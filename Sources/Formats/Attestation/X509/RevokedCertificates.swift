import Cryptography
import POSIX

/// What a set of CRLs revokes. The administrator supplies them and they can only refuse, so they are not authenticated.
package struct RevokedCertificates: Sendable {
    private var references: Set<String> = []
    /// The earliest time at which one of the lists promised a newer one.
    package private(set) var nextUpdate: Int?

    package init() {}

    package mutating func add(crl der: [UInt8]) throws(Refusal) {
        try reading("a revocation list") { () -> Void? in
            let fields: [ASN1] = try ASN1(der).children(atLeast: 3)[0].children().drop { $0.tag == .integer }.map(
                \.self)
            guard fields.count >= 3 else { return nil }
            _ = try fields[2].time()
            if let next = try? fields.dropFirst(3).first?.time() { nextUpdate = min(next, nextUpdate ?? next) }
            for entry in try fields[3...].first(where: { $0.tag == .sequence })?.children() ?? [] {
                references.insert(
                    try Self.reference(issuer: fields[1], serial: entry.children(atLeast: 1)[0].magnitude()))
            }
            return ()
        }
    }

    package func check(_ chain: [String]) throws(Refusal) {
        try require(
            references.isDisjoint(with: chain), .revoked,
            "the TPM's maker has revoked a certificate in its endorsement key's chain")
    }

    /// How a certificate is remembered, so that it can be checked against later lists.
    static func reference(issuer: ASN1, serial: [UInt8]) throws(Refusal) -> String {
        // A list may spell its issuer in another type of string, order or letter case than the certificate does.
        let name: [UInt8] = try reading("an issuer's name") {
            DER.set(
                try issuer.attributes().map { DER.sequence([DER.identifier($0.key), DER.text($0.value.lowercased())]) })
        }
        return "\(try sha256(name).hex):\(serial.hex)"
    }
}
