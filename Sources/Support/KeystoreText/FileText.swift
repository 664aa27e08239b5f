import KeystorePOSIX
import SecretMemory

/// A file in UTF-16 looks right in an editor, so no error of its reader would lead to the cause.
package struct EncodingError: DiagnosticError {
    let name: String

    package var diagnostic: Diagnostic { ("WrongInput", .failed, "\(name) is in UTF-16", "Save it as UTF-8.") }
}

extension SecretBytes {
    /// A text file's content in UTF-8, without its byte-order mark. `name` is what an error calls the file.
    ///
    /// Bytes that are not UTF-8 stay as they are, since a foreign key's password or a comment may hold them. Of the
    /// formats that are read, only YAML `allowsUTF16`, and only after a mark.
    package func text(of name: String, allowsUTF16: Bool = false) throws(EncodingError) -> SecretBytes {
        try withBytes { bytes throws(EncodingError) in
            let highByte = [[0xFE, 0xFF], [0xFF, 0xFE]].firstIndex { bytes.starts(with: $0) }
            let zeros = bytes.indices.prefix(4).filter { bytes[$0] == 0 }
            guard highByte != nil || zeros == [0, 2] || zeros == [1, 3] else { return withoutMark }
            guard allowsUTF16, let highByte, count % 2 == 0 else {
                throw EncodingError(name: name)
            }
            let units = stride(from: 2, to: count, by: 2).lazy.map {
                UInt16(bytes[$0 + highByte]) << 8 | UInt16(bytes[$0 + 1 - highByte])
            }
            var text = SecretBuffer()
            _ = transcode(units.makeIterator(), from: UTF16.self, to: UTF8.self, stoppingOnError: false) {
                text.append($0)
            }
            return text.finish()
        }
    }

    /// For a value that may be binary and is never decoded: without a UTF-8 byte-order mark, the line ending and blank lines.
    package var withoutTextFraming: SecretBytes { withoutMark.withoutTrailingLines }

    package var withoutMark: SecretBytes {
        withBytes { $0.starts(with: "\u{FEFF}".utf8) } ? slice(3..<count) : self
    }
}

extension String {
    /// `SecretBytes.text` for a file that is not secret. U+FFFD stands for bytes that are not UTF-8.
    package init(text file: [UInt8], of name: String, allowsUTF16: Bool = false) throws(EncodingError) {
        let text = try SecretBytes(copying: file).text(of: name, allowsUTF16: allowsUTF16)
        self = String(decoding: text.disclosed, as: UTF8.self).withoutLeadingMarks
    }

    /// Where files were joined, any line may start with a byte-order mark.
    package var withoutLeadingMarks: String { String(unicodeScalars.drop { $0 == "\u{FEFF}" }) }
}
