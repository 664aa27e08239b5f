import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// A PIN that is fit to be chosen: enough digits, and no repeat, run, well-known value or date.
public struct NewPIN: Sendable {
    let pin: PIN

    /// Checks `text`, in UTF-8. An app may lower `minimumDigits` as far as 4.
    public init(_ text: SecretBytes, minimumDigits: Int = 6) throws(DeviceBindingError) {
        guard PIN.lengths.contains(minimumDigits) else {
            throw .invalidArgument(
                reason: "minimumDigits must be from \(PIN.lengths.lowerBound) to \(PIN.lengths.upperBound)")
        }
        pin = try PIN(text, minimumDigits: minimumDigits)
        if let weakness = pin.digits.withBytes({ PINPatterns.weakness(of: $0) }) {
            throw .unacceptablePIN(reason: "is too easy to guess: it is \(weakness)")
        }
    }
}

/// Text with the form of a PIN. That form is public, so checking it says nothing about which PIN is right.
struct PIN: Sendable {
    static let lengths: ClosedRange<Int> = 4...64

    /// In ASCII, whichever keyboard typed them.
    let digits: SecretBytes

    init(_ text: SecretBytes, minimumDigits: Int = lengths.lowerBound) throws(DeviceBindingError) {
        guard let digits = text.normalized?.withoutSurroundingBlanks,
            digits.withBytes({ $0.allSatisfy { $0 &- UInt8(ascii: "0") < 10 } })
        else { throw .unacceptablePIN(reason: "may hold only the digits 0 to 9") }
        guard digits.count >= minimumDigits, digits.count <= Self.lengths.upperBound else {
            throw .unacceptablePIN(reason: "must have \(minimumDigits) to \(Self.lengths.upperBound) digits")
        }
        self.digits = digits
    }
}
