import CPKCS11
import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// What `C_CreateObject` makes with `CKA_TOKEN` false. It lives in the host's memory until its session ends.
enum SessionObject {
    /// Data and certificates are only kept for the host, as it gave them.
    static func data(_ template: Template) -> Attributes {
        var attributes = Attributes()
        attributes.set([CKA_TOKEN, CKA_PRIVATE], to: .flag(false))
        attributes.set([CKA_MODIFIABLE, CKA_COPYABLE, CKA_DESTROYABLE], to: .flag(true))
        attributes.set([CKA_LABEL, CKA_VALUE], to: .bytes([]))
        for item in template.items { attributes[item.type] = .secret(SecretBytes(copying: item.value)) }
        return attributes
    }

    /// Anyone's public key, for verifying or encrypting.
    static func publicKey(_ template: Template) throws -> Attributes {
        func magnitude(_ type: CK_ATTRIBUTE_TYPE) throws -> [UInt8] {
            try Array(template.needed(type).drop { $0 == 0 })
        }
        let type = try required(template.number(CKA_KEY_TYPE), else: CKR_TEMPLATE_INCOMPLETE)
        let key =
            try type == CKK_RSA
            ? PublicHalf(.rsa(modulus: magnitude(CKA_MODULUS), exponent: magnitude(CKA_PUBLIC_EXPONENT)))
            : PublicHalf(
                point: template.needed(CKA_EC_POINT),
                of: PublicHalf.Kind(curve: template.needed(CKA_EC_PARAMS), of: type))
        // With the exponent 1, encrypting would change nothing.
        if case .rsa(_, let exponent) = key.numbers {
            try require(exponent != [1] && (exponent.last ?? 0) % 2 == 1, else: CKR_ATTRIBUTE_VALUE_INVALID)
        }
        let kind = try required(key.kind, else: CKR_ATTRIBUTE_VALUE_INVALID)

        var attributes = KeyTraits(kind: kind, purpose: .sign, isGenerated: false).publicAttributes
        attributes.describe(key)
        attributes[CKA_ALLOWED_MECHANISMS] = nil
        attributes[CKA_TOKEN] = .flag(false)
        attributes.set([CKA_COPYABLE, CKA_DESTROYABLE], to: .flag(true))
        attributes[CKA_VERIFY] = .flag(try template.flag(CKA_VERIFY) ?? true)
        attributes[CKA_ENCRYPT] = .flag(try kind.isRSA && template.flag(CKA_ENCRYPT) ?? true)
        for name in [CKA_LABEL, CKA_ID, CKA_SUBJECT] { attributes[name] = .bytes(try template.bytes(name) ?? []) }
        try attributes.meet(
            template,
            except: [CKA_TOKEN, CKA_MODULUS, CKA_PUBLIC_EXPONENT, CKA_EC_POINT, CKA_EC_PARAMS] + KeyRequest.otherUses)
        return attributes
    }
}

extension PublicHalf {
    /// The point is bare, or in an OCTET STRING as in `CKA_EC_POINT`. For any other the key has no `kind`.
    init(point given: [UInt8], of kind: Kind) {
        let size = kind == .ed25519 ? kind.size : 1 + 2 * kind.size
        let point = given.count == size ? given : (try? ASN1(given).octets()) ?? []
        self.init(kind == .ed25519 ? .edwards(point: point) : .ec(bits: kind.size * 8, point: point))
    }
}
