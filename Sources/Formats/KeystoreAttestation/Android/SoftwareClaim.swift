import KeystoreCryptography
import KeystoreX509

/// The daemon's own word about a key, in Android's format. It proves nothing about hardware, and says so: both
/// security levels are Software, and the hardware's list is empty.
package struct SoftwareClaim: Sendable {
    /// By KeyMint's numbers.
    package enum Purpose: Int, Sendable {
        case decrypt = 1
        case sign = 2
        case agree = 6
    }

    package var purpose: Purpose = .sign
    /// Seconds since 1970.
    package var notBefore: Int?
    package var notAfter: Int?
    package var maxUses: Int?
    /// Bits: 1 is a password, 2 a biometric. 0 means that uses need no approval.
    package var authenticators: Int = 0
    package var authenticationTimeout: Int = 0
    package var needsUnlockedDevice: Bool = false
    /// The whole policy as JSON, if the fields above leave some of it out.
    package var policy: String?
    private let publicKey: PublicHalf
    private let owner: String
    private let created: Int

    package init(publicKey: PublicHalf, owner: String, created: Int) {
        self.publicKey = publicKey
        self.owner = owner
        self.created = created
    }

    /// The chain, leaf first.
    package func certificates(challenge: [UInt8], from authority: Authority) throws -> [[UInt8]] {
        let software = DER.enumerated(KeyDescription.Level.software.rawValue)
        let version = DER.integer(300)
        let description = DER.sequence([
            version, software, version, software, DER.octets(challenge), DER.octets([]), try list(), DER.sequence([]),
        ])
        let leaf = try authority.issue(
            for: publicKey.der, commonName: "keystored key",
            [CertificateExtension(id: KeyDescription.id, value: description)])
        return [leaf, authority.certificate.der]
    }

    private func list() throws -> [UInt8] {
        func milliseconds(_ seconds: Int) -> [UInt8] { DER.integer(min(max(seconds, 0), .max / 1000) * 1000) }
        let name = Array(owner.utf8)
        // The owner stands for the package, and its hash for the package's signer.
        let application = DER.sequence([
            DER.set([DER.sequence([DER.octets(name), DER.integer(0)])]), DER.set([DER.octets(try sha256(name))]),
        ])
        guard let kind = publicKey.kind else { throw CryptographyError.invalidKey }
        // KeyMint's numbers. Its digest 0 is "none", which is what it says of Ed25519.
        let curve = [.p256: 1, .p384: 2, .ed25519: 4][kind]
        let digests = kind == .ed25519 ? [0] : [4, 5, 6]
        let entries: [(Authorizations.Tag, [UInt8]?)] = [
            (.purposes, DER.set([DER.integer(purpose.rawValue)])), (.algorithm, DER.integer(kind.isRSA ? 1 : 3)),
            (.keySize, DER.integer(kind.size * 8)),
            (.digests, purpose == .sign ? DER.set(digests.map { DER.integer($0) }) : nil),
            (.curve, curve.map { DER.integer($0) }),
            (.notBefore, notBefore.map(milliseconds)), (.notAfter, notAfter.map(milliseconds)),
            (.maxUses, maxUses.map { DER.integer($0) }),
            (.noAuthentication, authenticators == 0 ? DER.null : nil),
            (.authenticators, authenticators == 0 ? nil : DER.integer(authenticators)),
            (.authenticationTimeout, authenticationTimeout == 0 ? nil : DER.integer(authenticationTimeout)),
            (.unlockedDevice, needsUnlockedDevice ? DER.null : nil), (.created, milliseconds(created)),
            (.origin, DER.integer(0)),
            (.application, DER.octets(application)), (.keystoredPolicy, policy.map(DER.text)),
        ]
        return DER.sequence(entries.compactMap { tag, value in value.map { DER.explicit(tag.rawValue, $0) } })
    }
}
