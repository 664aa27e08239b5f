import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// Google's list of revoked and suspended attestation keys.
package enum AndroidRevocations: Sendable {
    /// No list is configured, which only relaxed attestation lets pass.
    case notChecked
    /// A list is configured and could not be had, so nothing is accepted.
    case unavailable(reason: String)
    /// Serial numbers as the list spells them, in lowercase and without leading zeros.
    case serials(Set<String>)

    package init(list: [UInt8]) throws(Refusal) {
        let json: JSON
        do {
            json = try JSON(parsing: SecretBytes(copying: list).withoutTextFraming, maxValues: 2_000_000)
        } catch {
            throw Refusal(.malformed, "the revocation list is not JSON: \(error)")
        }
        self = try reading("the revocation list's object 'entries'") {
            guard case .object(let entries) = json["entries"] else { return nil }
            return try .serials(Set(entries.map { try Self.serial(in: $0.name) }))
        }
    }

    /// Also as tools print one, with `0x`, colons or blanks. Any other entry would revoke nothing, without a word.
    private static func serial(in name: String) throws(Refusal) -> String {
        let bare = name.lowercased().filter { $0 != ":" && !$0.isWhitespace }
        let digits = bare.dropFirst(bare.hasPrefix("0x") ? 2 : 0)
        try require(
            !digits.isEmpty && digits.allSatisfy { $0.isASCII && $0.isHexDigit }, .malformed,
            "'\(name.prefix(64))' in the revocation list is no serial number")
        return String(digits.drop { $0 == "0" })
    }

    func check(_ chain: [[UInt8]]) throws(Refusal) {
        switch self {
        case .notChecked: return
        case .unavailable(let reason):
            throw Refusal(.revocationUnavailable, "android_revocation_list could not be loaded: \(reason)")
        case .serials(let serials):
            // Most entries are hexadecimal, and some decimal. No real serial is longer than 20 bytes.
            for serial in chain where serial.count <= 32 {
                let hex = String(serial.hex.drop { $0 == "0" })
                try require(
                    serials.isDisjoint(with: [hex, Self.decimal(serial)]), .revoked,
                    "the certificate with the serial \(hex) is revoked")
            }
        }
    }

    private static func decimal(_ number: [UInt8]) -> String {
        var digits: [Int] = []
        for byte in number {
            var carry = Int(byte)
            for index in digits.indices {
                (carry, digits[index]) = (digits[index] * 256 + carry).quotientAndRemainder(dividingBy: 10)
            }
            while carry > 0 {
                digits.append(carry % 10)
                carry /= 10
            }
        }
        return digits.reversed().map(String.init).joined()
    }
}
