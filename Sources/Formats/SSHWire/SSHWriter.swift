import KeystorePOSIX

/// Writes the data types of RFC 4251, section 5.
package enum SSHWriter {
    package static func uint32(_ number: Int) -> [UInt8] { UInt32(clamping: number).bigEndianBytes }

    package static func string(_ bytes: [UInt8]) -> [UInt8] { uint32(bytes.count) + bytes }

    package static func string(_ text: String) -> [UInt8] { string(Array(text.utf8)) }

    /// As short as it can be, with a zero in front where the first bit would otherwise read as a sign.
    package static func mpint(_ magnitude: [UInt8]) -> [UInt8] {
        let digits = magnitude.drop { $0 == 0 }
        return string((digits.first ?? 0 < 0x80 ? [] : [0]) + digits)
    }
}
