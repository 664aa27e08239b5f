import CPKCS11
import KeystoreX509

/// A private key, a public key or a certificate, as the host sees it.
struct TokenObject {
    enum Role: Equatable {
        case privateKey, publicKey, certificate
        /// A later certificate of a key's chain, counted from 1.
        case issuer(Int)
    }

    let entry: KeyEntry
    let role: Role
    private(set) var attributes: Attributes

    init(privateKeyOf entry: KeyEntry) { self.init(entry, .privateKey, entry.traits.privateAttributes) }

    init(publicKeyOf entry: KeyEntry) { self.init(entry, .publicKey, entry.traits.publicAttributes) }

    /// Nil if the certificate at that place of the chain cannot be read.
    init?(certificate index: Int, of entry: KeyEntry) {
        guard let certificate = try? Certificate(der: entry.certificates[index]) else { return nil }
        self.entry = entry
        role = index == 0 ? .certificate : .issuer(index)
        attributes = certificate.attributes
        attributes.set([CKA_DESTROYABLE, CKA_MODIFIABLE], to: .flag(index == 0))
        takeNames()
    }

    private init(_ entry: KeyEntry, _ role: Role, _ traits: Attributes) {
        self.entry = entry
        self.role = role
        attributes = traits
        attributes.describe(entry.publicHalf)
        takeNames()
    }

    var isIssuer: Bool {
        if case .issuer = role { true } else { false }
    }

    mutating func takeNames() {
        attributes[CKA_LABEL] = .bytes(entry.label)
        attributes[CKA_ID] = .bytes(entry.id)
        guard case .issuer(let place) = role else { return }
        attributes[CKA_LABEL] = .bytes(entry.label + " issuer \(place)".utf8)
        // Java 21 throws at an empty CKA_ID, in the middle of replacing a chain.
        attributes[CKA_ID] = attributes[CKA_LABEL]
    }

    func matches(_ template: Template) -> Bool {
        template.items.allSatisfy { item in
            item.type == CKA_ID && !isIssuer
                ? entry.answers(toID: Array(item.value)) : attributes[item.type]?.equals(item.value) == true
        }
    }
}
