import KeystorePOSIX
import KeystoreText
import SecretMemory

extension JSON {
    /// The compact text of the value.
    package func serialized() -> SecretBytes {
        var buffer = SecretBuffer()
        write(to: &buffer)
        return buffer.finish()
    }

    /// The compact text of a value that holds no secret.
    package var text: String { serialized().withBytes { String(decoding: $0, as: UTF8.self) } }

    package func write(to buffer: inout SecretBuffer) {
        switch self {
        case .null: buffer.append(ascii: "null")
        case .bool(let value): buffer.append(ascii: value ? "true" : "false")
        case .integer(let value): buffer.append(ascii: String(value))
        case .otherNumber(let text): buffer.append(ascii: text)
        case .string(let text): buffer.append(quoting: text)
        case .array(let elements):
            buffer.append(UInt8(ascii: "["))
            for (index, element) in elements.enumerated() {
                if index > 0 { buffer.append(UInt8(ascii: ",")) }
                element.write(to: &buffer)
            }
            buffer.append(UInt8(ascii: "]"))
        case .object(let members):
            buffer.append(UInt8(ascii: "{"))
            for (index, member) in members.enumerated() {
                if index > 0 { buffer.append(UInt8(ascii: ",")) }
                buffer.append(quoting: .plain(member.name))
                buffer.append(UInt8(ascii: ":"))
                member.value.write(to: &buffer)
            }
            buffer.append(UInt8(ascii: "}"))
        }
    }
}

extension JSONEncodable {
    /// One line of JSON. What could alter a terminal's display is escaped, which leaves the value as it is.
    package var line: String {
        var line = ""
        for scalar in json.text.unicodeScalars {
            if scalar.altersDisplay {
                line += scalar.utf16.map { "\\u" + $0.bigEndianBytes.hex }.joined()
            } else {
                line.unicodeScalars.append(scalar)
            }
        }
        return line + "\n"
    }
}

extension SecretBuffer {
    fileprivate mutating func append(ascii text: String) {
        for byte in text.utf8 { append(byte) }
    }

    fileprivate mutating func append(quoting text: JSON.Text) {
        append(UInt8(ascii: "\""))
        switch text {
        case .plain(var string): string.withUTF8 { append(escaping: UnsafeRawBufferPointer($0)) }
        case .secret(let bytes): bytes.withBytes { append(escaping: $0) }
        case .base64(let bytes): Base64.encode(bytes, into: &self)
        case .secretBase64(let bytes): Base64.encode(bytes, into: &self)
        }
        append(UInt8(ascii: "\""))
    }

    private mutating func append(escaping bytes: UnsafeRawBufferPointer) {
        guard bytes.contains(where: { $0 < 0x20 || $0 == 0x7F || $0 == UInt8(ascii: "\"") || $0 == UInt8(ascii: "\\") })
        else { return append(bytes) }
        for byte in bytes {
            if byte < 0x20 || byte == 0x7F {
                append(ascii: "\\u00" + [byte].hex)
                continue
            }
            if byte == UInt8(ascii: "\"") || byte == UInt8(ascii: "\\") { append(UInt8(ascii: "\\")) }
            append(byte)
        }
    }
}
