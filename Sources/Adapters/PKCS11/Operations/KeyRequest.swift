import CPKCS11
import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// The templates for a key to generate or to import, judged in full before any key is made.
struct KeyRequest {
    /// What tools ask for along with a key's purpose, unless they are told not to. The key is made without them.
    static let otherUses: [CK_ATTRIBUTE_TYPE] = [
        CKA_DERIVE, CKA_DECRYPT, CKA_ENCRYPT, CKA_UNWRAP, CKA_WRAP, CKA_SIGN_RECOVER, CKA_VERIFY_RECOVER,
    ]

    private let traits: KeyTraits
    /// Nil if the host gave no label.
    private let alias: String?
    private let chosenID: String?
    private var imported: KeyPair?

    /// `C_GenerateKeyPair`.
    init(_ request: CK_MECHANISM, publicKey: Template, privateKey: Template) throws {
        let mechanism = try Mechanism(request.mechanism)
        // GnuTLS 3.7 names the signing mechanism for Ed25519.
        try require(mechanism.job == .generate || mechanism.type == CKM_EDDSA, else: CKR_MECHANISM_INVALID)
        try request.requireNoParameter()
        let both = Template(joining: publicKey, privateKey)
        let kind =
            try mechanism.keyType == CKK_RSA
            ? Self.rsa(both) : PublicHalf.Kind(curve: both.needed(CKA_EC_PARAMS), of: mechanism.keyType)
        let numbers = [kind.isRSA ? CKA_PUBLIC_EXPONENT : CKA_EC_PARAMS]
        try self.init(kind, isGenerated: true, privateKey, namedIn: both, except: numbers)
        // Anyone can verify or encrypt with a public key, so no wish about its uses protects anything.
        try traits.publicAttributes.meet(publicKey, except: [CKA_LABEL, CKA_ID, CKA_VERIFY] + numbers + Self.otherUses)
    }

    /// `C_CreateObject`, which is also how keytool makes an RSA key. The daemon checks that the numbers are sound.
    init(importing template: Template) throws {
        let type = try required(template.number(CKA_KEY_TYPE), else: CKR_TEMPLATE_INCOMPLETE)
        let pair: KeyPair?
        if type == CKK_RSA {
            let rsa = try [
                CKA_MODULUS, CKA_PUBLIC_EXPONENT, CKA_PRIVATE_EXPONENT, CKA_PRIME_1, CKA_PRIME_2, CKA_COEFFICIENT,
            ]
            .map { try template.secret($0, limit: Limits.privateKey) }
            pair = try? KeyPair(n: rsa[0], e: rsa[1], d: rsa[2], p: rsa[3], q: rsa[4], qInv: rsa[5])
        } else {
            let kind = try PublicHalf.Kind(curve: template.needed(CKA_EC_PARAMS), of: type)
            let value = try template.secret(CKA_VALUE, limit: kind.size + 1)
            // A number that was signed may start with one more zero. A seed is never short.
            let start = value.count > kind.size && value.withBytes { $0[0] == 0 } ? 1 : 0
            try require(kind != .ed25519 || value.count == kind.size, else: CKR_ATTRIBUTE_VALUE_INVALID)
            pair = try? KeyPair(secret: value.slice(start..<value.count), kind: kind)
        }
        let kind = try required(pair?.kind, else: CKR_ATTRIBUTE_VALUE_INVALID)
        let numbers =
            [CKA_MODULUS, CKA_PUBLIC_EXPONENT, CKA_EC_PARAMS, CKA_EC_POINT, CKA_SUBJECT] + kind.secretAttributes
        try self.init(kind, isGenerated: false, template, namedIn: template, except: numbers)
        imported = pair
    }

    private init(
        _ kind: PublicHalf.Kind, isGenerated: Bool, _ privateKey: Template, namedIn names: Template,
        except numbers: [CK_ATTRIBUTE_TYPE]
    ) throws {
        // The first that is asked for decides. If none is, the key signs.
        let uses: [(CK_ATTRIBUTE_TYPE, Purpose)] =
            [(CKA_SIGN, .sign)] + (kind.isRSA ? [(CKA_DECRYPT, .decrypt)] : kind == .p256 ? [(CKA_DERIVE, .agree)] : [])
        let asked = try uses.first { try privateKey.flag($0.0) == true }?.1
        traits = KeyTraits(kind: kind, purpose: asked ?? .sign, isGenerated: isGenerated)
        // The default is a key that ends with its session, and the daemon has none of those.
        try require(privateKey.flag(CKA_TOKEN) != nil, else: CKR_TEMPLATE_INCOMPLETE)
        try traits.privateAttributes.meet(
            privateKey, except: [CKA_LABEL, CKA_ID] + numbers + (asked == nil ? [] : Self.otherUses))
        chosenID = try KeyEntry.attribute(forID: names.bytes(CKA_ID) ?? [])
        alias = try names.bytes(CKA_LABEL).flatMap { try $0.isEmpty ? nil : KeyEntry.alias(for: $0) }
    }

    func perform(on token: Token) throws -> KeyEntry {
        let name = alias ?? Token.prefix + "key-" + UInt64.random(in: .min ... .max).bigEndianBytes.hex
        let entry = try token.create(name, traits, id: chosenID, importing: imported?.pkcs8())
        entry.isNameless = alias == nil
        return entry
    }

    private static func rsa(_ template: Template) throws -> PublicHalf.Kind {
        let bits = try required(template.number(CKA_MODULUS_BITS), else: CKR_TEMPLATE_INCOMPLETE)
        if let exponent = try template.bytes(CKA_PUBLIC_EXPONENT) {
            try require(exponent.drop { $0 == 0 } == [1, 0, 1], else: CKR_ATTRIBUTE_VALUE_INVALID)
        }
        return try required(
            PublicHalf.Kind.allCases.first { $0.isRSA && $0.size * 8 == bits }, else: CKR_KEY_SIZE_RANGE)
    }
}
