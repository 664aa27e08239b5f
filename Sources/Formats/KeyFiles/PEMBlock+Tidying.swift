import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import SecretMemory

extension PEMBlock {
    /// The blocks with these labels, laid out as in RFC 7468, for a library that skips or refuses any other layout.
    /// Nil if there is none, or if one is damaged or encrypted.
    package static func tidied(_ labels: [String], in file: SecretBytes) -> SecretBytes? {
        var text: SecretBuffer = SecretBuffer()
        for block: PEMBlock in all(in: file) {
            guard let label: String = labels.first(where: { $0.filter { $0 != " " } == block.label }) else { continue }
            guard let body: SecretBytes = block.body, block.dekInfo == nil else { return nil }
            text.append(Array("-----BEGIN \(label)-----\n".utf8))
            for start: Int in stride(from: 0, to: body.count, by: 48) {
                Base64.encode(body.slice(start..<start + 48), into: &text)
                text.append(UInt8(ascii: "\n"))
            }
            text.append(Array("-----END \(label)-----\n".utf8))
        }
        return text.count == 0 ? nil : text.finish()
    }
}
