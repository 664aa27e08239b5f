import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX

/// What identifies a lease in the store. All of an owner's keys with the same terms share one.
struct LeaseName: Hashable, Sendable {
    let owner: Owner
    /// A hash of the terms.
    let terms: [UInt8]
}

extension LeaseName {
    init(_ terms: LeaseTerms, of owner: Owner) throws {
        let fields = terms.issuer.count.bigEndianBytes + terms.issuer + terms.subject.utf8
        self.init(owner: owner, terms: try HashFunction.sha256.hash(fields))
    }
}

extension LeaseTerms {
    /// The issuer's key, if the terms make sense. It has one encoding, so that equal terms have equal names.
    func checkedIssuer(as parameter: String) throws(KeystoreError) -> PublicKey {
        guard let key = try? PublicKey(der: issuer), key.der == issuer else {
            throw .invalidParameter(
                parameter: "\(parameter).issuer",
                reason: "must be the DER SubjectPublicKeyInfo of an uncompressed P-256 key")
        }
        try require(
            (1...Limits.leaseSubject).contains(subject.utf8.count), "\(parameter).subject",
            "must be 1 to \(Limits.leaseSubject) bytes")
        return key
    }
}
