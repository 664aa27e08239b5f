import CPKCS11
import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import KeystoreText

/// The templates of `C_GenerateKeyPair`, judged in full before any key is made.
struct KeyRequest {
    /// Ed25519 as a PrintableString, which is its other name in PKCS#11.
    private static let edwardsName: [UInt8] = [0x13, 12] + "edwards25519".utf8
    /// What tools ask for along with signing, unless they are told not to. A signing key is made without them.
    private static let otherUses: [CK_ATTRIBUTE_TYPE] = [
        CKA_DERIVE, CKA_DECRYPT, CKA_ENCRYPT, CKA_UNWRAP, CKA_WRAP, CKA_SIGN_RECOVER, CKA_VERIFY_RECOVER,
    ]

    private static let longestID: Int = 1024

    let label: String
    let traits: KeyTraits
    let chosenID: [UInt8]?

    init(_ request: CK_MECHANISM, publicKey: Template, privateKey: Template) throws {
        let mechanism = try Mechanism(request.mechanism)
        // GnuTLS 3.7 names the signing mechanism for Ed25519.
        try require(mechanism.job == .generate || mechanism.type == CKM_EDDSA, else: CKR_MECHANISM_INVALID)
        try request.requireNoParameter()
        let both = Template(joining: publicKey, privateKey)
        let kind = try mechanism.keyType == CKK_RSA ? Self.rsa(both) : Self.curve(both, mechanism)
        let signs = try privateKey.flag(CKA_SIGN) == true
        let agrees = try !signs && privateKey.flag(CKA_DERIVE) == true
        try require(!agrees || kind == .p256, else: CKR_TEMPLATE_INCONSISTENT)
        traits = KeyTraits(kind: kind, purpose: agrees ? .agree : .sign)

        // The default is a key that ends with its session, and the daemon has none of those.
        try require(privateKey.flag(CKA_TOKEN) != nil, else: CKR_TEMPLATE_INCOMPLETE)
        let judged =
            [CKA_LABEL, CKA_ID, kind.isRSA ? CKA_PUBLIC_EXPONENT : CKA_EC_PARAMS] + (signs ? Self.otherUses : [])
        // The token never verifies or encrypts, and anyone else can with a public key, so either wish is met.
        try traits.publicAttributes.meet(publicKey, except: judged + [CKA_VERIFY] + (kind.isRSA ? [CKA_ENCRYPT] : []))
        try traits.privateAttributes.meet(privateKey, except: judged)

        chosenID = try both.bytes(CKA_ID).flatMap { $0.isEmpty ? nil : $0 }
        try require(chosenID?.count ?? 0 <= Self.longestID, else: CKR_ATTRIBUTE_VALUE_INVALID)
        let name = try both.bytes(CKA_LABEL) ?? []
        label =
            name.isEmpty
            ? "key-" + UInt64.random(in: .min ... .max).bigEndianBytes.hex
            : try required(String(validating: name, as: UTF8.self), else: CKR_ATTRIBUTE_VALUE_INVALID)
        try require(Token.prefix.utf8.count + name.count <= Limits.alias, else: CKR_ATTRIBUTE_VALUE_INVALID)
    }

    func perform(on token: Token) throws -> KeyEntry {
        try token.create(label: label, id: chosenID, Algorithm(rawValue: traits.kind.rawValue), traits.purpose)
    }

    private static func rsa(_ template: Template) throws -> PublicHalf.Kind {
        let bits = try required(template.number(CKA_MODULUS_BITS), else: CKR_TEMPLATE_INCOMPLETE)
        if let exponent = try template.bytes(CKA_PUBLIC_EXPONENT) {
            try require(exponent.drop { $0 == 0 } == [1, 0, 1], else: CKR_ATTRIBUTE_VALUE_INVALID)
        }
        return try required(
            PublicHalf.Kind.allCases.first { $0.isRSA && $0.size * 8 == bits }, else: CKR_KEY_SIZE_RANGE)
    }

    private static func curve(_ template: Template, _ mechanism: Mechanism) throws -> PublicHalf.Kind {
        let name = try required(template.bytes(CKA_EC_PARAMS), else: CKR_TEMPLATE_INCOMPLETE)
        return try required(
            PublicHalf.Kind.allCases.first {
                $0.keyType == mechanism.keyType && ($0.curve == name || ($0 == .ed25519 && name == edwardsName))
            }, else: CKR_CURVE_NOT_SUPPORTED)
    }
}
