import KeystorePOSIX
import KeystoreText

/// The attributes of git's that a record keeps, each in the field of its name.
struct Credential {
    private static let expiry: String = "password_expiry_utc"
    /// What belongs to one password, and goes when that is replaced.
    static let extras: [String] = [expiry, "oauth_refresh_token"]
    static let fields: [String] = ["username", "password"] + extras

    var values: [String: SecretBytes]

    var user: SecretBytes? { values["username"] }
    var password: SecretBytes? { values["password"] }

    /// As git does, this takes 0, and what is no number, to mean never.
    var hasExpired: Bool {
        let time = values[Self.expiry]?.withoutSurroundingBlanks.withBytes { Int(String(decoding: $0, as: UTF8.self)) }
        return time.map { $0 > 0 && $0 < Clocks.wall } ?? false
    }

    /// What git may have. Before 2.40 it would send a password that has expired. The rest lets another helper renew that.
    var usable: Credential {
        hasExpired ? Credential(values: values.filter { $0.key != "password" && $0.key != Self.expiry }) : self
    }

    /// Some forges take a token as the user name, with a password that is blank or a fixed word.
    var isUserSecret: Bool {
        password.map { $0.isEmpty || $0.equalsInConstantTime(Array("x-oauth-basic".utf8)) } ?? false
    }

    /// In git's format.
    var lines: SecretBytes {
        var text = SecretBuffer()
        for field in Self.fields {
            if let value = values[field] {
                text.append(SecretBytes(joining: Array("\(field)=".utf8), value, Array("\n".utf8)))
            }
        }
        return text.finish()
    }
}

extension SecretBytes {
    /// Anything else could add lines of its own to an answer.
    var isOneLine: Bool { [0, 0x0A, 0x0D].allSatisfy { offset(of: $0) == nil } }
}
