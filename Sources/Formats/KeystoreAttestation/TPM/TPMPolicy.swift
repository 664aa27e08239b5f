import KeystoreCryptography
import KeystoreX509
import KeystoreX509Revocation

/// What a server asks of TPMs.
package struct TPMPolicy: Sendable {
    /// The makers' certificates. Each is trusted, whether it is a root or an intermediate.
    package var roots: [Certificate] = []
    package var revoked: RevokedCertificates = RevokedCertificates()
    /// For development: waives the maker's root and the dates.
    package var isRelaxed: Bool = false

    package init() {}

    /// Checks an endorsement key's certificate, given first, with any issuers that the TPM holds. Returns the path from
    /// it through the trusted certificates, as far up as they go.
    package func verifyEndorsement(_ given: [Certificate], at time: Int) throws(Refusal) -> [Certificate] {
        guard let leaf = given.first else {
            throw Refusal(.untrustedRoot, "the TPM's endorsement key has no certificate")
        }
        try leaf.checkIsForEndorsementKey()
        var path = [leaf]
        var trustedFrom: Int? = nil
        while path.count <= EvidenceLimits.certificates, let last = path.last {
            // The signature is the link. The name only spares trying every root, and a maker may respell it.
            let wanted = last.issuer.looseAttributes
            func issuer(among candidates: some Collection<Certificate>) -> Certificate? {
                let named = candidates.filter { candidate in
                    candidate.subject.looseAttributes == wanted && candidate.isAuthority
                        && !path.contains { $0.der == candidate.der }
                        && last.isSigned(by: candidate.key)
                }
                // A maker may renew a certificate for the same key.
                return named.first { $0.validity?.contains(time) == true } ?? named.first
            }
            if let trusted = issuer(among: roots) {
                trustedFrom = trustedFrom ?? path.count
                path.append(trusted)
            } else if trustedFrom == nil, let supplied = issuer(among: given.dropFirst()) {
                path.append(supplied)
            } else {
                break
            }
        }
        try checkRevocation(of: Self.references(to: path))
        guard !isRelaxed else { return path }
        guard let trustedFrom else {
            try require(
                path[path.count - 1].hasAcceptableAlgorithm, .untrustedRoot,
                "the endorsement key's chain is signed with SHA-1, or an unknown algorithm")
            let name = (try? path[path.count - 1].issuer.attributes())?[.commonName] ?? "a nameless issuer"
            throw Refusal(
                .untrustedRoot,
                "no certificate in tpm_roots has signed the endorsement key's chain, which ends at \"\(name.prefix(100))\""
            )
        }
        for (index, certificate) in path[..<trustedFrom].enumerated() {
            try certificate.checkDates(
                at: time, as: index == 0 ? "the endorsement certificate" : "its issuer's certificate")
        }
        return path
    }

    /// Whether a TPM that `verifyEndorsement` accepted earlier still has a maker in `roots`, and is in no list.
    package func checkStanding(of chain: [String], _ provenance: Provenance) throws(Refusal) {
        try checkRevocation(of: chain)
        guard !isRelaxed else { return }
        let issuers = provenance[.issuer]
        let isListed =
            issuers.isEmpty
            ? roots.flatMap(RevokedCertificates.spellings).contains(where: Self.top(of: chain).contains)
            : roots.contains { issuers.contains($0.keyID) && $0.isAuthority }
        try require(isListed, .untrustedRoot, "the TPM's maker is not in tpm_roots")
    }

    private func checkRevocation(of chain: [String]) throws(Refusal) {
        try require(
            !revoked.contains(anyOf: chain), .revoked,
            "the TPM's maker has revoked a certificate in its endorsement key's chain")
    }

    /// Release 0.1.0 noted no issuers' keys, only each certificate's issuer and serial. A maker can write another's
    /// into the certificates below its own, so only those count whose issuer is that of the last, which was trusted.
    private static func top(of chain: [String]) -> [String] {
        let issuer = chain.last?.prefix { $0 != ":" }
        return chain.dropFirst().filter { $0.prefix { $0 != ":" } == issuer }
    }

    static func references(to path: [Certificate]) throws(Refusal) -> [String] {
        try path.map { certificate throws(Refusal) in
            try reading("an issuer's name") {
                try RevokedCertificates.reference(issuer: certificate.issuer, serial: certificate.serial)
            }
        }
    }
}

extension ASN1 {
    fileprivate var looseAttributes: [ObjectID: String]? { (try? attributes())?.mapValues { $0.lowercased() } }
}

extension Certificate {
    private static let endorsementUsage: ObjectID = [2, 23, 133, 8, 1]
    /// Names a machine in Google Cloud. The signing keys of its vTPM have it too, and differ only in their keyUsage.
    private static let googleInstance: ObjectID = [1, 3, 6, 1, 4, 1, 11_129, 2, 1, 21]
    /// keyEncipherment and keyAgreement.
    private static let decryptionUsages: UInt8 = 0x28

    /// A credential proves something only if its key is one that the TPM will not lend for other decryption, and only the
    /// certificate vouches for that. Makers leave out any of these extensions. One must say so, and none otherwise.
    fileprivate func checkIsForEndorsementKey() throws(Refusal) {
        func check(_ holds: Bool, _ fault: String) throws(Refusal) {
            try require(holds, .unsuitableKey, "the certificate is not one for a TPM's endorsement key: \(fault)")
        }
        let purposes = try? value(of: .extendedKeyUsage)?.children().map { try $0.identifier() }
        let usages = try? value(of: .keyUsage)?.content.dropFirst().first
        let endorses = purposes?.contains(Self.endorsementUsage) == true
        let decrypts = (usages ?? 0) & Self.decryptionUsages != 0
        try check(!isAuthority, "it is a CA's")
        try check(endorses || !has(.extendedKeyUsage), "its extendedKeyUsage is for other purposes")
        try check(decrypts || !has(.keyUsage), "its keyUsage allows no decryption")
        try check(
            TPMIdentity(self) != nil || (decrypts && (endorses || has(Self.googleInstance))), "it names no TPM")
    }
}
