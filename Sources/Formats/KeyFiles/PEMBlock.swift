import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// One block of a PEM file that may hold private keys. Its body never leaves secret memory.
///
/// Only visible ASCII counts, so byte-order marks, UTF-16, blanks and line endings of any kind make no difference.
package struct PEMBlock {
    /// In capitals and without blanks, such as `RSAPRIVATEKEY`.
    package let label: String
    /// The value of the header that traditional encryption adds.
    let dekInfo: String?
    /// Nil if the block is cut short or is not base64.
    package let body: SecretBytes?

    /// Text around the blocks is ignored.
    package static func all(in file: SecretBytes) -> [PEMBlock] {
        let parts: [SecretBytes] = split(file)
        let blocks: [PEMBlock] = parts.indices.compactMap { index in
            let rest: ArraySlice<SecretBytes> = parts[(index + 1)...]
            guard parts[..<index].last?.isEmpty == true, rest.first?.isEmpty == true,
                let label: String = parts[index].text(after: "BEGIN")
            else { return nil }
            let lines: ArraySlice<SecretBytes> = rest.dropFirst().prefix { !$0.isEmpty }
            var text: SecretBuffer = SecretBuffer()
            for line: SecretBytes in lines where !line.withBytes({ $0.contains(UInt8(ascii: ":")) }) {
                text.append(line)
            }
            let isClosed: Bool = parts[lines.endIndex...].dropFirst().first?.text(after: "END") == label
            let body: SecretBytes? = Base64.decode(text.finish())
            return PEMBlock(
                label: label, dekInfo: lines.lazy.compactMap { $0.text(after: "DEK-INFO:") }.first,
                body: isClosed ? body : nil)
        }
        // A certificate that has lost its first line, or that line's plain dashes, must not drop out unseen.
        let label: String = "CERTIFICATE"
        let ends: Int = parts.count { $0.count == "END\(label)".utf8.count && $0.text(after: "END") == label }
        let isWhole: Bool = ends <= blocks.count { $0.label == label }
        return isWhole ? blocks : blocks + [PEMBlock(label: label, dekInfo: nil, body: nil)]
    }

    /// The visible characters, cut at line endings and at rows of dashes. An empty part stands for such rows.
    private static func split(_ file: SecretBytes) -> [SecretBytes] {
        var buffer: SecretBuffer = SecretBuffer(capacity: file.count)
        file.withBytes { bytes in
            for byte: UInt8 in bytes where (0x21...0x7E).contains(byte) || byte == 0x0A || byte == 0x0D {
                buffer.append(byte)
            }
        }
        let text: SecretBytes = buffer.finish()
        var parts: [SecretBytes] = []
        text.withBytes { bytes in
            let dash: UInt8 = UInt8(ascii: "-")
            var start: Int = 0
            for index: Int in 0...bytes.count {
                let isRow: Bool =
                    index < bytes.count && bytes[index] == dash
                    && (bytes[(index + 1)...].first == dash || bytes[..<index].last == dash)
                guard isRow || index == bytes.count || bytes[index] < 0x21 else { continue }
                if start < index { parts.append(text.slice(start..<index)) }
                if isRow, parts.last?.isEmpty != true { parts.append(text.slice(0..<0)) }
                start = index + 1
            }
        }
        return parts
    }
}

extension SecretBytes {
    /// The rest of a label or a header that starts with `word`, in capitals.
    fileprivate func text(after word: String) -> String? {
        withBytes { bytes in
            guard bytes.starts(with: word.utf8, by: { $0 | 0x20 == $1 | 0x20 }) else { return nil }
            return String(decoding: bytes.dropFirst(word.utf8.count), as: UTF8.self).uppercased()
        }
    }
}
