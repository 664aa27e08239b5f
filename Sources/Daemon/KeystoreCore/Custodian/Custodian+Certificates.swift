import Attestation
import KeystoreAPI
import KeystoreCryptography
import X509

extension Custodian {
    /// The daemon only keeps certificates for others to present, so it does not judge who issued them.
    package func setCertificates(_ chain: [[UInt8]], of alias: Alias, for request: Request) throws {
        try audit.watch("setCertificates", alias, for: request, kind: .key) {
            try Gate.checkManagement(by: request.caller, of: request.owner)
            guard chain.count <= Limits.certificates else {
                throw KeystoreError.limitExceeded(what: "certificates of a key", limit: Limits.certificates)
            }
            guard chain.joined().count <= Limits.certificateBytes else {
                throw KeystoreError.limitExceeded(what: "bytes in certificates", limit: Limits.certificateBytes)
            }
            let parsed: [Certificate] = chain.compactMap { try? Certificate(der: $0) }
            guard parsed.count == chain.count else {
                throw KeystoreError.invalidParameter(parameter: "certificates", reason: "must each be X.509 in DER")
            }
            let key: KeyRecord = try store.record(KeyName(owner: request.owner, alias: alias))
            if let leaf: Certificate = parsed.first {
                guard let own: [UInt8] = key.facts.publicKey, leaf.keyID == key.facts.id || leaf.key?.der == own else {
                    throw KeystoreError.invalidParameter(
                        parameter: "certificates", reason: "must start with the one that is for this key")
                }
            }
            try store.change(key) { $0.facts.certificates = chain.isEmpty ? nil : chain }
        }
    }
}
