import KeystorePOSIX
import KeystoreText
import SecretMemory

/// One block of a PEM file. It may hold a private key, so its body never leaves secret memory.
package struct PEMBlock {
    /// How a label ends. A block of any other kind counts as text around the blocks.
    package enum Kind: String, CaseIterable {
        case privateKey = "PRIVATEKEY"
        case publicKey = "PUBLICKEY"
        case certificate = "CERTIFICATE"
        case request = "REQUEST"
        case revocationList = "CRL"
        case pkcs7 = "PKCS7"
    }

    /// What lies between two dashes.
    private typealias Part = Slice<UnsafeRawBufferPointer>

    /// Of these a file holds a list, from which a block that has lost its BEGIN line must not drop out unseen.
    private static let listed: [PEMBlock] = [
        PEMBlock(label: "CERTIFICATE", kind: .certificate, lacksBeginLine: true),
        PEMBlock(label: "X509CRL", kind: .revocationList, lacksBeginLine: true),
    ]
    /// Keeps a body from being taken for a label, which is not wiped.
    private static let longestLabel: Int = 32

    /// In capitals and without blanks, such as `RSAPRIVATEKEY`.
    package let label: String
    package let kind: Kind
    package private(set) var lacksBeginLine: Bool = false
    /// The value of the header that traditional encryption adds.
    package private(set) var dekInfo: String?
    /// Nil if the block lacks its first or last line, or is not base64.
    package private(set) var body: SecretBytes?

    /// Only visible ASCII counts, so a file reads the same however it was saved. Text around the blocks is ignored.
    package static func all(in file: SecretBytes) -> [PEMBlock] {
        var text = SecretBuffer(capacity: file.count)
        file.withBytes { bytes in
            var isEscaped = false
            for byte in bytes where (0x21...0x7E).contains(byte) || byte.endsLine {
                // JSON and environment files spell a line's end as \n.
                let endsLine = isEscaped && (byte == UInt8(ascii: "n") || byte == UInt8(ascii: "r"))
                isEscaped = byte == UInt8(ascii: "\\")
                if !isEscaped { text.append(endsLine ? 0x0A : byte) }
            }
        }
        return text.withBytes { bytes in
            var blocks: [PEMBlock] = []
            // The parts since the last block's BEGIN line. Nil outside a block.
            var inside: Range<Int>?
            for part in bytes.split(separator: UInt8(ascii: "-")) {
                // An END line that has lost its closing dashes runs on into the text after it.
                let ended = (boundary("END", in: part) ?? boundary("END", in: part.prefix { !$0.endsLine }))?.label
                let orphans = listed.filter { $0.label == ended || $0.hasLostItsDashes(in: part) }
                if let begun = boundary("BEGIN", in: part) {
                    blocks.append(begun)
                    inside = part.endIndex..<part.endIndex
                } else if let range = inside, ended == blocks.last?.label {
                    blocks[blocks.count - 1].read(bytes[range])
                    blocks += Self.listed.filter { $0.hasLostItsDashes(in: part) }
                    inside = nil
                } else if let range = inside, ended == nil, orphans.isEmpty {
                    inside = (range.isEmpty ? part.startIndex : range.lowerBound)..<part.endIndex
                } else {
                    blocks += orphans
                    inside = nil
                }
            }
            return blocks
        }
    }

    package func isLabelled(_ name: String) -> Bool { label == name.filter { $0 != " " } }

    /// The block that a BEGIN or END line names, as yet without a body.
    private static func boundary(_ word: String, in part: Part) -> PEMBlock? {
        guard let label = part.lazy.filter({ !$0.endsLine }).text(after: word, limit: longestLabel),
            let kind = Kind.allCases.first(where: { label.hasSuffix($0.rawValue) })
        else { return nil }
        return PEMBlock(label: label, kind: kind)
    }

    /// A word processor puts in dashes of its own, which are not ASCII. DER in base64 starts with "MI".
    private func hasLostItsDashes(in part: Part) -> Bool {
        let start = "BEGIN\(label)MI"
        return part.indices.contains {
            part[$0] | 0x20 == UInt8(ascii: "b") && part[$0...].lazy.filter { !$0.endsLine }.starts(withWord: start)
        }
    }

    private mutating func read(_ lines: Part) {
        var base64 = SecretBuffer(capacity: lines.count)
        for line in lines.split(whereSeparator: \.endsLine) {
            if line.contains(UInt8(ascii: ":")) {
                dekInfo = dekInfo ?? line.text(after: "DEK-INFO:")
            } else {
                for byte in line { base64.append(byte) }
            }
        }
        body = Base64.decode(base64.finish())
    }
}

extension UInt8 {
    fileprivate var endsLine: Bool { self == 0x0A || self == 0x0D }
}

extension Collection<UInt8> {
    /// In either letter case.
    fileprivate func starts(withWord word: String) -> Bool { starts(with: word.utf8) { $0 | 0x20 == $1 | 0x20 } }

    /// The rest of a label or a header that starts with `word`, in capitals.
    fileprivate func text(after word: String, limit: Int = .max) -> String? {
        guard starts(withWord: word), count - word.utf8.count <= limit else { return nil }
        return String(decoding: dropFirst(word.utf8.count), as: UTF8.self).uppercased()
    }
}
