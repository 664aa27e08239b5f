import KeystoreCryptography
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// A P-256 key to which age encrypts with the stanza `p256tag` (c2sp.org/age).
package struct TaggedRecipient: Sendable {
    /// How the key is written. None of these is secret.
    package enum Form: String {
        /// age 1.3 encrypts to it by itself.
        case native = "age1tag"
        case plugin = "age1keystored"
        case identity = "age-plugin-keystored-"
    }

    /// The parts of a well-formed stanza.
    package struct Wrapped: Sendable {
        fileprivate let tag: [UInt8]
        fileprivate let sender: [UInt8]
        fileprivate let ciphertext: [UInt8]

        /// Nil for a stanza of another type.
        package init?(_ stanza: Stanza) throws(Stanza.Malformed) {
            guard stanza.words.first == TaggedRecipient.type else { return nil }
            let fields = stanza.words.dropFirst().map { Base64.decode(unpadded: Array($0.utf8))?.disclosed ?? [] }
            guard fields.map(\.count) == [TaggedRecipient.tagSize, 65], stanza.body.count == 32 else {
                throw Stanza.Malformed("the file has a malformed \(TaggedRecipient.type) stanza")
            }
            tag = fields[0]
            sender = fields[1]
            ciphertext = stanza.body.disclosed
        }
    }

    private static let type: String = "p256tag"
    private static let label: [UInt8] = Array("age-encryption.org/p256tag".utf8)
    private static let hpke: HPKE = HPKE(curve: .p256, cipher: .chaCha20Poly1305, info: label)
    private static let tagSize: Int = 4

    package let key: PublicKey

    package init(_ key: PublicKey) { self.key = key }

    package init?(_ text: String, as form: Form) {
        guard let point = Bech32.bytes(in: text, prefix: form.rawValue),
            let key = try? PublicKey(compressedPoint: point)
        else { return nil }
        self.key = key
    }

    package func text(as form: Form) -> String {
        let text = Bech32.text(key.compressedPoint, prefix: form.rawValue)
        return form == .identity ? text.uppercased() : text
    }

    package func wrap(_ fileKey: SecretBytes) throws -> Stanza {
        let sealed = try Self.hpke.seal(fileKey, to: key, associatedData: [])
        let sender = try Self.hpke.sender(of: sealed).point
        let fields = try [tag(for: sender), sender].map {
            String(decoding: Base64.unpaddedText($0).disclosed, as: UTF8.self)
        }
        return Stanza([Self.type] + fields, body: SecretBytes(copying: sealed.dropFirst(sender.count)))
    }

    /// It needs no private key. One foreign stanza in 2³² passes.
    package func isAddressed(by wrapped: Wrapped) throws -> Bool { try tag(for: wrapped.sender) == wrapped.tag }

    package func unwrap(_ wrapped: Wrapped, agree: (PublicKey) throws -> SecretBytes) throws -> SecretBytes {
        try Self.hpke.open(wrapped.sender + wrapped.ciphertext, recipient: key, associatedData: [], agree: agree)
    }

    private func tag(for sender: [UInt8]) throws -> [UInt8] {
        let recipient = try HashFunction.sha256.hash(key.compressedPoint).prefix(Self.tagSize)
        return Array(try HKDF.extract(sender + recipient, salt: Self.label).disclosed.prefix(Self.tagSize))
    }
}
