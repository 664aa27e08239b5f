import CPKCS11
import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import KeystoreText

/// One key of the daemon, and what its objects share.
final class KeyEntry {
    /// The key's attribute that holds a chosen `CKA_ID`, in hexadecimal.
    static let idAttribute: String = "pkcs11.id"

    let alias: String
    /// The `CKA_ID`: the chosen one, or else the daemon's.
    let id: [UInt8]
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

    /// Nil unless it is a pair with a label that signs or agrees.
    init?(_ key: Key) {
        guard key.alias.utf8.starts(with: Token.prefix.utf8), key.alias != Token.prefix,
            key.purpose == .sign || key.purpose == .agree,
            let id = Self.id(of: key), let half = key.publicKey.flatMap(PublicHalf.init(der:)),
            let kind = half.kind
        else { return nil }
        alias = key.alias
        self.id = id
        publicHalf = half
        traits = KeyTraits(key, kind: kind)
        hexID = key.id
    }

    private static func id(of key: Key) -> [UInt8]? {
        key.attributes[idAttribute].flatMap { $0.isEmpty ? nil : [UInt8](hex: $0) } ?? [UInt8](hex: key.id)
    }

    var label: [UInt8] { Array(alias.utf8.dropFirst(Token.prefix.utf8.count)) }

    var certificateHandles: ArraySlice<CK_OBJECT_HANDLE> { handles.dropFirst(2) }

    func describes(_ key: Key) -> Bool {
        key.id == hexID && Self.id(of: key) == id && KeyTraits(key, kind: traits.kind) == traits
    }

    /// NSS looks for a key by the SHA-1 of its modulus or point, whatever id the token gives it.
    func answers(toID other: UnsafeRawBufferPointer) -> Bool {
        if other.elementsEqual(id) || Array(other).hex == hexID || proposedID?.elementsEqual(other) == true {
            return true
        }
        guard other.count == HashFunction.sha1.size else { return false }
        let number =
            switch publicHalf.numbers {
            case .rsa(let number, _), .ec(_, let number), .edwards(let number): number
            }
        return Array(other) == (try? HashFunction.sha1.hash(number))
    }
}
