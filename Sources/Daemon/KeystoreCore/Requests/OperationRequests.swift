import KeystoreAPI
import KeystoreCryptography
import KeystoreJSON
import SecretMemory

/// Which key or secret a call wants to use, and what it brings for the gates.
struct KeyUse: Sendable {
    var owner: Owner?
    let alias: Alias
    var keyID: String?
    var pin: WeakSecret?
    /// The caller's own words for a prompt.
    var reason: String?
    /// The process that the caller says it acts for.
    var requester: Int32?
    /// A lasting approval covers only calls that give the same. It is bytes, since `String` equates look-alikes.
    var approvalScope: [UInt8]?
    /// False if the call would rather fail than wait for the user.
    var mayAsk: Bool = true
    /// The call ends with `WouldWait`, and has no effect, unless `Gate.isImmediate`.
    var isAtOnce: Bool = false
}

extension KeyUse {
    init(from fields: inout Fields) throws {
        alias = try fields.required("alias")
        keyID = try fields.optional("id")
        pin = try fields.optional("pin")
        reason = try fields.optionalText("reason", limit: Limits.reason)
        approvalScope = try fields.optionalText("approvalScope", limit: Limits.approvalScope).map { Array($0.utf8) }
        requester = try fields.requester()
    }
}

package struct SignRequest: Request {
    enum Content: Sendable {
        case message(SecretBytes)
        case digest([UInt8])
    }

    enum Hash: String, Word {
        typealias Public = HashAlgorithm

        case sha256, sha384, sha512
    }

    enum Padding: String, Word {
        typealias Public = KeystoreAPI.Padding

        case pkcs1, pss
    }

    var key: KeyUse
    let content: Content
    let hash: Hash?
    let padding: Padding?
    let saltLength: Int?
    /// An adapter that reads a key's attributes once can so learn, at no cost, that one has been set since.
    let withoutAttribute: String?

    package init(from fields: inout Fields) throws {
        key = try KeyUse(from: &fields)
        key.owner = try fields.optional("owner")
        content =
            switch try (fields.optionalBytes("message", limit: Limits.data), fields.optional("digest", as: Bytes.self))
            {
            case (let message?, nil): .message(message)
            case (nil, let digest?): .digest(digest.array)
            case (nil, nil), (_?, _?):
                throw JSONError.field(path: "message", problem: "or digest must be given, and not both")
            }
        hash = try fields.optional("hash")
        padding = try fields.optional("padding")
        saltLength = try fields.optional("saltLength")
        guard saltLength == nil || padding == .pss else {
            throw JSONError.field(path: "saltLength", problem: "is for the padding pss only")
        }
        withoutAttribute = try fields.optional("withoutAttribute")
    }
}

package struct SealRequest: Request {
    private(set) var key: KeyUse
    let context: [UInt8]
    let plaintext: SecretBytes

    package init(from fields: inout Fields) throws {
        key = try KeyUse(from: &fields)
        key.owner = try fields.optional("owner")
        context = try fields.context()
        plaintext = try fields.bytes("plaintext", limit: Limits.data)
    }
}

package struct UnsealRequest: Request {
    let key: KeyUse
    let context: [UInt8]
    let sealed: SecretBytes

    package init(from fields: inout Fields) throws {
        key = try KeyUse(from: &fields)
        context = try fields.context()
        sealed = try fields.bytes("sealed", limit: Limits.data + Sealing.maxOverhead)
    }
}

package struct AgreeRequest: Request {
    let key: KeyUse
    let peerPublicKey: [UInt8]

    package init(from fields: inout Fields) throws {
        key = try KeyUse(from: &fields)
        peerPublicKey = try fields.required("peerPublicKey", as: Bytes.self).array
    }
}

package struct DecryptRequest: Request {
    let key: KeyUse
    let ciphertext: [UInt8]
    /// It may be SHA-1, which most programs use for OAEP unless they are told otherwise. Collisions do no harm there.
    let hash: HashFunction

    package init(from fields: inout Fields) throws {
        key = try KeyUse(from: &fields)
        ciphertext = try fields.required("ciphertext", as: Bytes.self).array
        guard let hash = HashFunction(rawValue: try fields.optional("hash") ?? "sha256") else {
            throw JSONError.field(path: "hash", problem: "must be sha1, sha256, sha384 or sha512")
        }
        self.hash = hash
    }
}

extension Fields {
    fileprivate mutating func context() throws -> [UInt8] {
        try optionalBytes("context", limit: Limits.context)?.disclosed ?? []
    }
}
