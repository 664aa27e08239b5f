import CPKCS11
import KeystoreCryptography
import KeystoreX509

/// A private key, a public key or a certificate, as the host sees it.
struct TokenObject {
    enum Role {
        case privateKey, publicKey, certificate
        /// A later certificate of a key's chain.
        case issuer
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
        role = index == 0 ? .certificate : .issuer
        attributes = certificate.attributes
        attributes[CKA_LABEL] = .bytes(entry.label + (index == 0 ? [] : Array(" issuer \(index)".utf8)))
        attributes[CKA_ID] = .bytes(index == 0 ? entry.id : [])
        attributes[CKA_DESTROYABLE] = .flag(index == 0)
    }

    private init(_ entry: KeyEntry, _ role: Role, _ traits: Attributes) {
        self.entry = entry
        self.role = role
        attributes = traits
        attributes[CKA_LABEL] = .bytes(entry.label)
        attributes[CKA_ID] = .bytes(entry.id)
        attributes[CKA_PUBLIC_KEY_INFO] = .bytes(entry.publicHalf.der)
        switch entry.publicHalf.numbers {
        case .rsa(let modulus, let exponent):
            attributes[CKA_MODULUS] = .bytes(modulus)
            attributes[CKA_PUBLIC_EXPONENT] = .bytes(exponent)
        case .ec(_, let point), .edwards(let point): attributes[CKA_EC_POINT] = .bytes(DER.octets(point))
        }
    }

    func matches(_ template: Template) -> Bool {
        template.items.allSatisfy { item in
            item.type == CKA_ID && role != .issuer
                ? entry.answers(toID: item.value) : attributes[item.type]?.equals(item.value) == true
        }
    }
}
