import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import SecretMemory

/// Argon2id of a password in NFKC, with the costs that it was made with.
struct PasswordHash: Sendable {
    static let leastCharacters: Int = 8
    static let mostBytes: Int = 1024

    private let costs: Argon2id
    private let salt: [UInt8]
    private let hash: [UInt8]

    init(of password: SecretBytes, leastCharacters: Int) throws {
        guard password.count <= Self.mostBytes, let normal = password.normalized,
            normal.withBytes({ $0.count { $0 & 0xC0 != 0x80 } }) >= leastCharacters
        else {
            throw APIError(
                400,
                "A password is UTF-8, from \(leastCharacters) characters (min_password_length) to \(Self.mostBytes) bytes long."
            )
        }
        costs = .standard
        salt = try Random.bytes(16)
        hash = try costs.derive(from: normal, salt: salt).disclosed
    }

    /// Takes as long when there is no hash, so that the time does not tell who has an account.
    static func matches(_ stored: PasswordHash?, _ password: SecretBytes) throws -> Bool {
        guard password.count <= mostBytes, let normal = password.normalized else { return false }
        let derived = try (stored?.costs ?? .standard).derive(
            from: normal, salt: stored?.salt ?? Array(repeating: 0, count: 16))
        return derived.equalsInConstantTime(stored?.hash ?? [])
    }
}

extension PasswordHash: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        func cost(_ name: String) throws(JSONError) -> UInt32 {
            UInt32(clamping: try fields.required(name, as: Int.self))
        }
        costs = try Argon2id(memoryKiB: cost("memoryKiB"), passes: cost("passes"), lanes: cost("lanes"))
        salt = try fields.required("salt", as: Bytes.self).array
        hash = try fields.required("argon2id", as: Bytes.self).array
    }

    var json: JSON {
        JSON([
            "memoryKiB": Int(costs.memoryKiB), "passes": Int(costs.passes), "lanes": Int(costs.lanes),
            "salt": Bytes(salt), "argon2id": Bytes(hash),
        ])
    }
}
