import KeystorePOSIX
import KeystoreText
import SecretMemory

/// Writes PEM as RFC 7468 lays it out.
package enum PEM {
    /// For a file of keys or certificates. It leaves room for a bundle of certificates around a key.
    package static let sizeLimit: Int = 1 << 20

    /// For bytes that are not secret.
    package static func text(_ label: String, _ der: [UInt8]) -> String {
        var text = SecretBuffer()
        write(label, SecretBytes(copying: der), into: &text)
        return text.withBytes { String(decoding: $0, as: UTF8.self) }
    }

    /// A file's blocks with these labels, for a library that skips or refuses any other layout. Nil if there is none,
    /// or if one is damaged or encrypted.
    package static func normalized(_ labels: [String], in file: SecretBytes) -> SecretBytes? {
        var text = SecretBuffer()
        for block in PEMBlock.all(in: file) {
            guard let label = labels.first(where: block.isLabelled) else { continue }
            guard let body = block.body, block.dekInfo == nil else { return nil }
            write(label, body, into: &text)
        }
        return text.count == 0 ? nil : text.finish()
    }

    /// What a file without blocks stands for: itself, unless it is the base64 of a SEQUENCE.
    package static func der(ofBare file: SecretBytes) -> SecretBytes {
        var text = SecretBuffer(capacity: file.count)
        file.withBytes { for byte in $0 where (0x21...0x7E).contains(byte) { text.append(byte) } }
        guard let der = Base64.decode(text.finish()), der.withBytes({ $0.first == 0x30 }) else { return file }
        return der
    }

    private static func write(_ label: String, _ body: SecretBytes, into text: inout SecretBuffer) {
        text.append(Array("-----BEGIN \(label)-----\n".utf8))
        for start in stride(from: 0, to: body.count, by: 48) {
            Base64.encode(body.slice(start..<start + 48), into: &text)
            text.append(UInt8(ascii: "\n"))
        }
        text.append(Array("-----END \(label)-----\n".utf8))
    }
}
