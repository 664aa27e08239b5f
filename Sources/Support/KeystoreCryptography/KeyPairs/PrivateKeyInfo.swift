import KeystorePOSIX
import SecretMemory

/// Unencrypted PKCS#8 of either version (RFC 5958).
struct PrivateKeyInfo {
    private static let names: [ObjectID: String] = [
        [1, 2, 840, 113_549, 1, 1, 10]: "RSA-PSS", [1, 2, 840, 10_040, 4, 1]: "DSA",
        [1, 2, 840, 113_549, 1, 3, 1]: "DH",
        [2, 16, 840, 1, 101, 3, 4, 3, 17]: "ML-DSA-44", [2, 16, 840, 1, 101, 3, 4, 3, 18]: "ML-DSA-65",
        [2, 16, 840, 1, 101, 3, 4, 3, 19]: "ML-DSA-87", [2, 16, 840, 1, 101, 3, 4, 4, 1]: "ML-KEM-512",
        [2, 16, 840, 1, 101, 3, 4, 4, 2]: "ML-KEM-768", [2, 16, 840, 1, 101, 3, 4, 4, 3]: "ML-KEM-1024",
    ]

    /// Without the attributes and the public key. OpenSSL 3.0 does not read the latter.
    let firstVersion: SecretBytes
    /// The algorithm's name, if no keystore holds such keys. They are not decoded: that computes the public half of a
    /// DSA or DH key, which takes minutes with numbers that are made for that.
    let foreignAlgorithm: String?
    private let algorithm: [UInt8]
    private let publicKey: [UInt8]?

    /// Nil for anything else, and if it is cut short.
    init?(_ der: SecretBytes) {
        let outline = DEROutline(der)
        guard der.withBytes({ $0.first == 0x30 }), outline.isWhole, outline.tags.starts(with: [0x02, 0x30, 0x04]),
            [[], [0xA0], [0x81], [0xA1], [0xA0, 0x81], [0xA0, 0xA1]].contains(outline.tags.dropFirst(3)),
            let version = try? ASN1(outline.parts[0].disclosed).integer(), (0...1).contains(version),
            let id = try? ASN1(outline.parts[1].disclosed).children(atLeast: 1)[0].identifier()
        else { return nil }
        algorithm = outline.parts[1].disclosed
        foreignAlgorithm =
            [PublicHalf.rsaID, PublicHalf.ecID, PublicHalf.edwardsID].contains(id) ? nil : Self.names[id] ?? id.name
        let start = DER.integer(0) + algorithm
        firstVersion = SecretBytes(
            joining: [0x30] + DER.length(start.count + outline.parts[2].count) + start, outline.parts[2])
        switch (outline.tags.last, outline.parts.last) {
        case (0x81, let part?): publicKey = [0x03] + part.disclosed.dropFirst()
        // ring 0.16 wrote an explicit tag.
        case (0xA1, let part?): publicKey = Array((try? ASN1(part.disclosed).content) ?? [])
        default: publicKey = nil
        }
    }

    /// False if it states another public key.
    func agrees(with half: PublicHalf) -> Bool {
        publicKey.map { PublicHalf(inAnyForm: DER.sequence([algorithm, $0])) == half } ?? true
    }
}
