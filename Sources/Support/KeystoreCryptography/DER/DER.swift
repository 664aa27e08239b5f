import Glibc
import KeystorePOSIX

/// Writes strict DER.
package enum DER {
    package static let null: [UInt8] = [0x05, 0x00]

    package static func sequence(_ parts: [[UInt8]]) -> [UInt8] { value([0x30], Array(parts.joined())) }

    package static func set(_ parts: [[UInt8]]) -> [UInt8] {
        value([0x31], Array(parts.sorted { $0.lexicographicallyPrecedes($1) }.joined()))
    }

    package static func explicit(_ number: Int, _ inner: [UInt8]) -> [UInt8] {
        value(contextTag(number, form: 0xA0), inner)
    }

    package static func implicit(_ number: Int, primitive content: [UInt8]) -> [UInt8] {
        value(contextTag(number, form: 0x80), content)
    }

    package static func boolean(_ isTrue: Bool) -> [UInt8] { value([0x01], [isTrue ? 0xFF : 0]) }

    /// A negative number is written as 0.
    package static func integer(_ number: Int) -> [UInt8] { integer(magnitude: max(number, 0).bigEndianBytes) }

    package static func integer(magnitude: [UInt8]) -> [UInt8] {
        let digits = magnitude.drop { $0 == 0 }
        return value([0x02], (digits.first ?? 0x80 < 0x80 ? [] : [0]) + digits)
    }

    package static func enumerated(_ number: Int) -> [UInt8] { [0x0A] + integer(number).dropFirst() }

    package static func bits(_ bytes: [UInt8], unused: UInt8 = 0) -> [UInt8] { value([0x03], [unused] + bytes) }

    package static func octets(_ bytes: [UInt8]) -> [UInt8] { value([0x04], bytes) }

    package static func identifier(_ id: ObjectID) -> [UInt8] { value([0x06], id.content) }

    package static func text(_ text: String) -> [UInt8] { value([0x0C], Array(text.utf8)) }

    /// As RFC 5280 wants it: a UTCTime until 2049. Times outside 1970 to 9999 are moved to those ends.
    package static func time(_ seconds: Int) -> [UInt8] {
        var clamped = min(max(seconds, 0), 253_402_300_799)
        var parts = tm()
        gmtime_r(&clamped, &parts)
        let year = parts.tm_year + 1900
        let pairs = [
            year / 100, year % 100, parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec,
        ]
        let text = pairs.flatMap { [UInt8(0x30 + $0 / 10), UInt8(0x30 + $0 % 10)] } + [UInt8(ascii: "Z")]
        return year < 2050 ? value([0x17], Array(text.dropFirst(2))) : value([0x18], text)
    }

    static func base128(_ number: Int) -> [UInt8] {
        number < 0x80 ? [UInt8(number & 0x7F)] : base128(number >> 7).map { $0 | 0x80 } + [UInt8(number & 0x7F)]
    }

    private static func contextTag(_ number: Int, form: UInt8) -> [UInt8] {
        number < 0x1F ? [form | UInt8(number & 0x1F)] : [form | 0x1F] + base128(number)
    }

    private static func value(_ tag: [UInt8], _ content: [UInt8]) -> [UInt8] { tag + length(content.count) + content }

    static func length(_ count: Int) -> [UInt8] {
        let digits = count.bigEndianBytes.drop { $0 == 0 }
        return count < 0x80 ? [UInt8(count)] : [0x80 | UInt8(digits.count)] + digits
    }
}
