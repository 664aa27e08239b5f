import KeystoreAPI
import KeystoreCryptography
import KeystoreX509

/// Certificates that are fit to keep. The daemon only keeps them for others to present, so it does not judge who issued them.
struct CertificateChain {
    private let all: [[UInt8]]
    private let leaf: Certificate?

    init(_ chain: [[UInt8]]) throws(KeystoreError) {
        guard chain.count <= Limits.certificates else {
            throw .limitExceeded(what: "certificates of a key", limit: Limits.certificates)
        }
        guard chain.joined().count <= Limits.certificateBytes else {
            throw .limitExceeded(what: "bytes in certificates", limit: Limits.certificateBytes)
        }
        let parsed = chain.compactMap { try? Certificate(der: $0) }
        try require(parsed.count == chain.count, "certificates", "must each be X.509 in DER")
        all = chain
        leaf = parsed.first
    }

    /// Nil if there are none.
    func certificates(for key: KeyFacts) throws(KeystoreError) -> [[UInt8]]? {
        guard let leaf else { return nil }
        guard let own = key.publicKey, leaf.keyID == key.id || leaf.keyInAnyForm?.der == own else {
            throw .invalidParameter(parameter: "certificates", reason: "must start with the one that is for this key")
        }
        return all
    }
}
