import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// Files of certificates and revocation lists. Not for private keys: what it reads is not wiped.
package enum PEM {
    /// The DER of each block with this label, in any line endings and with any text around them. A file that starts as
    /// DER does is taken for DER.
    package static func blocks(_ label: String, in file: [UInt8]) throws(Refusal) -> [[UInt8]] {
        let raw: [[UInt8]] = Certificate.split(file)
        if let first = raw.first, first.count > 0x80 { return raw }
        // Dropping what cannot be PEM also deals with byte-order marks and UTF-16.
        let text: [UInt8] = file.filter { (0x21...0x7E).contains($0) }
        let parts: [String] = text.split(separator: UInt8(ascii: "-")).map { String(decoding: $0, as: UTF8.self) }
        let name: String = label.filter { $0 != " " }
        var blocks: [[UInt8]] = []
        for index in parts.indices where parts[index].uppercased() == "BEGIN" + name {
            blocks.append(
                try reading("block \(blocks.count + 1) of the PEM file") {
                    guard index + 2 < parts.count, parts[index + 2].uppercased() == "END" + name else { return nil }
                    return Base64.decode(Array(parts[index + 1].utf8))?.disclosed
                })
        }
        try require(!blocks.isEmpty, .malformed, "there is no \"BEGIN \(label)\" in the file")
        // A block whose dashes were all replaced is one part. A comment such as "backend certificate" is no END line.
        let ends: Int = parts.map { $0.uppercased() }.count {
            $0 == "END" + name || $0.contains("BEGIN" + name) && $0.contains("END" + name)
        }
        try require(
            ends == blocks.count, .malformed,
            "a block of the PEM file has lost its BEGIN line, or that line's plain dashes")
        return blocks
    }

    package static func text(_ label: String, _ der: [UInt8]) -> String {
        let lines: [String] = stride(from: 0, to: der.count, by: 48).map { Base64.string(Array(der[$0...].prefix(48))) }
        return (["-----BEGIN \(label)-----"] + lines + ["-----END \(label)-----\n"]).joined(separator: "\n")
    }
}
