import JSON
import POSIX
import SecretMemory

/// Google's list of revoked and suspended attestation keys.
package enum AndroidRevocations: Sendable {
    case notChecked
    /// A list is configured and could not be had, so nothing is accepted.
    case unavailable(reason: String)
    /// Serial numbers as the list spells them, in lowercase and without leading zeros.
    case serials(Set<String>)

    package init(list: [UInt8]) throws(Refusal) {
        self = try reading("the revocation list") {
            guard
                case .object(let entries) = try JSON(
                    parsing: SecretBytes(copying: list).withoutTextFraming, maxValues: 2_000_000)["entries"]
            else { return nil }
            return .serials(Set(entries.map { String($0.name.lowercased().drop { $0 == "0" }) }))
        }
    }

    /// For enrolment, and again for each login.
    package func check(_ chain: [[UInt8]]) throws(Refusal) {
        switch self {
        case .notChecked: return
        case .unavailable(let reason):
            throw Refusal(.revocationUnavailable, "android_revocation_list could not be loaded: \(reason)")
        case .serials(let serials):
            // Most entries are hexadecimal, and some decimal. No real serial is longer than 20 bytes.
            for serial in chain where serial.count <= 32 {
                let hex: String = String(serial.hex.drop { $0 == "0" })
                try require(
                    serials.isDisjoint(with: [hex, Self.decimal(serial)]), .revoked,
                    "the certificate with the serial \(hex) is revoked")
            }
        }
    }

    private static func decimal(_ number: [UInt8]) -> String {
        var digits: [Int] = []
        for byte in number {
            var carry: Int = Int(byte)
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
