import CPKCS11
import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import KeystoreText

/// The templates of `C_GenerateKeyPair`, judged in full before any key is made.
struct KeyRequest {
    /// What tools ask for along with a key's purpose, unless they are told not to. The key is made without them.
    static let otherUses: [CK_ATTRIBUTE_TYPE] = [
        CKA_DERIVE, CKA_DECRYPT, CKA_ENCRYPT, CKA_UNWRAP, CKA_WRAP, CKA_SIGN_RECOVER, CKA_VERIFY_RECOVER,
    ]

    /// Nil if the host gave no label.
    private let alias: String?
    private let traits: KeyTraits
    private let chosenID: String?

    init(_ request: CK_MECHANISM, publicKey: Template, privateKey: Template) throws {
        let mechanism = try Mechanism(request.mechanism)
        // GnuTLS 3.7 names the signing mechanism for Ed25519.
        try require(mechanism.job == .generate || mechanism.type == CKM_EDDSA, else: CKR_MECHANISM_INVALID)
        try request.requireNoParameter()
        let both = Template(joining: publicKey, privateKey)
        let kind =
            try mechanism.keyType == CKK_RSA
            ? Self.rsa(both)
            : PublicHalf.Kind(curve: required(both.bytes(CKA_EC_PARAMS), else: CKR_TEMPLATE_INCOMPLETE), of: mechanism.keyType)
        // The first that is asked for decides. If none is, the key signs.
        let uses: [(CK_ATTRIBUTE_TYPE, Purpose)] =
            [(CKA_SIGN, .sign)] + (kind.isRSA ? [(CKA_DECRYPT, .decrypt)] : kind == .p256 ? [(CKA_DERIVE, .agree)] : [])
        let asked = try uses.first { try privateKey.flag($0.0) == true }?.1
        traits = KeyTraits(kind: kind, purpose: asked ?? .sign)

        // The default is a key that ends with its session, and the daemon has none of those.
        try require(privateKey.flag(CKA_TOKEN) != nil, else: CKR_TEMPLATE_INCOMPLETE)
        let judged =
            [CKA_LABEL, CKA_ID, kind.isRSA ? CKA_PUBLIC_EXPONENT : CKA_EC_PARAMS] + (asked == nil ? [] : Self.otherUses)
        // Anyone can verify or encrypt with a public key, so no wish about those protects anything.
        try traits.publicAttributes.meet(publicKey, except: judged + [CKA_VERIFY] + (kind.isRSA ? [CKA_ENCRYPT] : []))
        try traits.privateAttributes.meet(privateKey, except: judged)

        chosenID = try KeyEntry.attribute(forID: both.bytes(CKA_ID) ?? [])
        alias = try both.bytes(CKA_LABEL).flatMap { try $0.isEmpty ? nil : KeyEntry.alias(for: $0) }
    }

    func perform(on token: Token) throws -> KeyEntry {
        let madeUp = Token.prefix + "key-" + UInt64.random(in: .min ... .max).bigEndianBytes.hex
        let entry = try token.create(alias ?? madeUp, id: chosenID, Algorithm(rawValue: traits.kind.rawValue), traits.purpose)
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
