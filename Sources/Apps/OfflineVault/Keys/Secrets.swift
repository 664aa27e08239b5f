import DeviceBinding
import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import KeystoreText

/// How a password becomes its keystore key's PIN.
struct Stretching {
    private static let version: Int = 1
    private static let current: Argon2id = .standard

    private let costs: Argon2id
    private let salt: [UInt8]

    init() throws {
        costs = Self.current
        salt = try Random.bytes(16)
    }

    var isOutdated: Bool { costs.memoryKiB < Self.current.memoryKiB || costs.passes < Self.current.passes }

    /// In base64, since a keystore PIN is text.
    func pin(for password: Password) throws -> SecretBytes {
        Base64.text(try costs.derive(from: password.text, salt: salt))
    }
}

extension Stretching: JSONObject, JSONEncodable {
    /// The bounds keep an edited file from exhausting the machine.
    init(from fields: inout Fields) throws(JSONError) {
        func number(_ name: String, in range: ClosedRange<Int>) throws(JSONError) -> UInt32 {
            let number: Int = try fields.required(name)
            guard range.contains(number) else { throw .field(path: name, problem: "is out of range") }
            return UInt32(number)
        }
        _ = try number("version", in: 1...Self.version)
        costs = try Argon2id(
            memoryKiB: number("memoryKiB", in: 8192...1 << 20), passes: number("passes", in: 1...16),
            lanes: number("lanes", in: 1...16))
        salt = try fields.required("salt", as: Bytes.self).array
    }

    var json: JSON {
        JSON([
            "version": Self.version, "memoryKiB": Int(costs.memoryKiB), "passes": Int(costs.passes),
            "lanes": Int(costs.lanes), "salt": Bytes(salt),
        ])
    }
}

/// A password or an app passcode, in NFKC.
struct Password {
    /// Of those that are long enough, and more than digits.
    private static let commonest: [String] = [
        "password", "password1", "password12", "password123", "passw0rd", "qwertyui", "qwertyuiop", "qwerty123",
        "1q2w3e4r", "1q2w3e4r5t", "1qaz2wsx", "abcd1234", "abcdefgh", "iloveyou", "sunshine", "princess", "football",
        "baseball", "superman", "admin123",
    ]

    let text: SecretBytes

    init(_ typed: SecretBytes) throws(VaultError) {
        guard (1...Limits.secret).contains(typed.count), let text = typed.normalized else {
            throw .unacceptableSecret(reason: "a password is 1 to \(Limits.secret) bytes of UTF-8")
        }
        self.text = text
    }

    init(new typed: SecretBytes, as kind: PasswordKind) throws(VaultError) {
        try self.init(typed)
        guard text.withBytes({ $0.count { $0 & 0xC0 != 0x80 } }) >= kind.minimumLength else {
            throw .unacceptableSecret(reason: "the \(kind.words) needs at least \(kind.minimumLength) characters")
        }
        let isCommon = text.withBytes { bytes in
            Self.commonest.contains { $0.utf8.elementsEqual(bytes) { $0 == $1 | 0x20 } }
        }
        if let weakness = isCommon ? "a well-known value" : text.withBytes({ PINPatterns.weakness(of: $0) }) {
            throw .unacceptableSecret(reason: "the \(kind.words) is too easy to guess: it is \(weakness)")
        }
    }
}

enum PIN {
    private static let lengths: ClosedRange<Int> = 6...100

    /// In ASCII, whichever keyboard typed them.
    static func digits(in typed: SecretBytes) throws(VaultError) -> SecretBytes {
        guard let digits = typed.slice(0..<Limits.secret).normalized?.withoutSurroundingBlanks,
            lengths.contains(digits.count), digits.withBytes({ $0.allSatisfy { $0 &- 0x30 < 10 } })
        else { throw .unacceptableSecret(reason: "a PIN has \(lengths.lowerBound) to \(lengths.upperBound) digits") }
        return digits
    }

    /// The same for one that is being chosen.
    static func digits(inNew typed: SecretBytes) throws(VaultError) -> SecretBytes {
        let digits = try digits(in: typed)
        if let weakness = digits.withBytes({ PINPatterns.weakness(of: $0) }) {
            throw .unacceptableSecret(reason: "the PIN is too easy to guess: it is \(weakness)")
        }
        return digits
    }
}
