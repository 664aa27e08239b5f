import CPKCS11
import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import KeystoreText

/// One key of the daemon, and what its objects share.
final class KeyEntry {
    /// The key's attribute that holds a chosen `CKA_ID`, in hexadecimal.
    static let idAttribute: String = "pkcs11.id"
    private static let longestID: Int = 1024

    private(set) var alias: String = ""
    private(set) var label: [UInt8] = []
    /// The `CKA_ID`: the chosen one, or else the daemon's.
    private(set) var id: [UInt8] = []
    /// The daemon's, as it writes it.
    let hexID: String
    let publicHalf: PublicHalf
    let traits: KeyTraits
    /// The private key, the public key, then the certificates. Empty once the key is gone.
    var handles: [CK_OBJECT_HANDLE] = []
    var certificates: [[UInt8]] = []
    /// The chain that this process destroyed, while that may be the first step of a `Renewal`.
    var destroyedCertificates: [[UInt8]] = []
    /// The id that this process proposed for the key.
    var proposedID: [UInt8]?
    /// This process made the key without a label, and has given it none since.
    var isNameless: Bool = false
    /// What this process is renaming it to, while the daemon has not answered.
    var nextAlias: String?
    private let daemonsID: [UInt8]
    /// NSS looks for a key by the SHA-1 of its modulus or point, whatever id the token gives it.
    private(set) lazy var nssID: [UInt8]? =
        switch publicHalf.numbers {
        case .rsa(let number, _), .ec(_, let number), .edwards(let number): try? HashFunction.sha1.hash(number)
        }

    /// Nil unless it is a pair with a label that signs, agrees or decrypts.
    init?(_ key: Key) {
        guard key.alias.utf8.starts(with: Token.prefix.utf8), key.alias != Token.prefix,
            [.sign, .agree, .decrypt].contains(key.purpose), let daemonsID = [UInt8](hex: key.id),
            let half = key.publicKey.flatMap(PublicHalf.init(der:)), let kind = half.kind
        else { return nil }
        self.daemonsID = daemonsID
        hexID = key.id
        publicHalf = half
        traits = KeyTraits(key, kind: kind)
        takeNames(of: key)
    }

    /// The alias for a `CKA_LABEL`. The daemon judges the rest.
    static func alias(for label: [UInt8]) throws -> String {
        try require(
            !label.isEmpty && Token.prefix.utf8.count + label.count <= Limits.alias, else: CKR_ATTRIBUTE_VALUE_INVALID)
        return try Token.prefix + required(String(validating: label, as: UTF8.self), else: CKR_ATTRIBUTE_VALUE_INVALID)
    }

    /// The value of `idAttribute` for a `CKA_ID`. An empty one chooses none.
    static func attribute(forID id: [UInt8]) throws -> String? {
        try require(id.count <= longestID, else: CKR_ATTRIBUTE_VALUE_INVALID)
        return id.isEmpty ? nil : id.hex
    }

    var certificateHandles: ArraySlice<CK_OBJECT_HANDLE> { handles.dropFirst(2) }

    /// Whether it is the same key, under whatever names.
    func describes(_ key: Key) -> Bool { key.id == hexID && KeyTraits(key, kind: traits.kind) == traits }

    /// True if the label or the id has changed.
    @discardableResult
    func takeNames(of key: Key) -> Bool {
        let old = (label, id)
        alias = key.alias
        label = Array(alias.utf8.dropFirst(Token.prefix.utf8.count))
        id = key.attributes[Self.idAttribute].flatMap { $0.isEmpty ? nil : [UInt8](hex: $0) } ?? daemonsID
        return old != (label, id)
    }

    func answers(toID other: [UInt8]) -> Bool {
        other == id || other == daemonsID || other == proposedID
            || (other.count == HashFunction.sha1.size && other == nssID)
    }
}
