import KeystorePOSIX
import KeystoreText
import SecretMemory

/// A unit of an age header, and a command of the plugin protocol: a line of words, and then a body in base64.
package struct Stanza: Sendable {
    package struct Malformed: Error, CustomStringConvertible {
        package let description: String

        package init(_ description: String) { self.description = description }
    }

    private static let arrow: [UInt8] = Array("-> ".utf8)
    /// A shorter line ends the body.
    private static let columns: Int = 64

    /// The first is its type.
    package let words: [String]
    /// It may be a file's key, or a PIN.
    package let body: SecretBytes

    package init(_ words: [String], body: SecretBytes = SecretBytes(copying: [])) {
        self.words = words
        self.body = body
    }

    /// `nextLine` gives each line without its ending, and nil at the end of the input.
    package init(reading nextLine: () throws -> SecretBytes?) throws {
        guard let first = try nextLine()?.disclosed else { throw Malformed("the input has ended") }
        let words = first.dropFirst(Self.arrow.count).split(separator: 0x20, omittingEmptySubsequences: false)
        guard first.starts(with: Self.arrow),
            words.allSatisfy({ !$0.isEmpty && $0.allSatisfy { (0x21...0x7E).contains($0) } })
        else { throw Malformed("a stanza does not begin with '->' and words") }
        var text = SecretBuffer()
        while true {
            guard let line = try nextLine(), line.count <= Self.columns else {
                throw Malformed("a stanza's body is cut short, or has too long a line")
            }
            text.append(line)
            if line.count < Self.columns { break }
        }
        guard let body = Base64.decode(unpadded: text.finish()) else {
            throw Malformed("a stanza's body is not base64")
        }
        self.init(words.map { String(decoding: $0, as: UTF8.self) }, body: body)
    }

    package var text: SecretBytes {
        var text = SecretBuffer()
        text.append(Self.arrow + (words.joined(separator: " ") + "\n").utf8)
        let encoded = Base64.unpaddedText(body)
        for start in stride(from: 0, through: encoded.count, by: Self.columns) {
            text.append(encoded.slice(start..<start + Self.columns))
            text.append(UInt8(ascii: "\n"))
        }
        return text.finish()
    }
}
