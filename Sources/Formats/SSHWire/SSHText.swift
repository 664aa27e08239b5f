import KeystoreText
import SecretMemory

/// The lines, words and patterns of OpenSSH's text files.
package enum SSHText {
    /// Without byte-order marks, which any line may have where files were joined. They are slices, and copy nothing.
    package static func lines<Text: Collection<UInt8>>(of text: Text) -> some Sequence<Text.SubSequence> {
        sequence(state: text[...]) { (rest: inout Text.SubSequence) -> Text.SubSequence? in
            guard !rest.isEmpty else { return nil }
            let line = rest.prefix { $0 != UInt8(ascii: "\n") && $0 != UInt8(ascii: "\r") }
            rest = rest[line.endIndex...].dropFirst()
            return line.starts(with: "\u{FEFF}".utf8) ? line.dropFirst(3) : line
        }
    }

    /// The first few, since only a comment follows them. A line that is a comment has none.
    static func words<Line: Collection<UInt8>>(of line: Line) -> [Line.SubSequence] {
        let words = line.split(maxSplits: 4) { $0 == UInt8(ascii: " ") || $0 == UInt8(ascii: "\t") }
        return words.first?.first == UInt8(ascii: "#") ? [] : words
    }

    static func decode(_ base64: some Collection<UInt8>) -> [UInt8]? { Base64.decode(Array(base64))?.disclosed }

    /// Host names compare without the case of ASCII letters.
    package static func lowercased(_ name: some Sequence<UInt8>) -> [UInt8] {
        name.map { (UInt8(ascii: "A")...UInt8(ascii: "Z")).contains($0) ? $0 | 0x20 : $0 }
    }

    package static func isPattern(_ name: [UInt8]) -> Bool {
        name.contains { $0 == UInt8(ascii: "*") || $0 == UInt8(ascii: "?") }
    }

    /// `*` stands for any bytes and `?` for one. It takes no longer than the product of the lengths.
    package static func matches(_ name: [UInt8], pattern: [UInt8]) -> Bool {
        let star = UInt8(ascii: "*")
        var name = name[...]
        var pattern = pattern[...]
        // Only the last star ever needs to take more.
        var retry: (name: ArraySlice<UInt8>, pattern: ArraySlice<UInt8>)?
        while let byte = name.first {
            let wanted = pattern.popFirst()
            if wanted == star {
                retry = (name, pattern)
            } else if wanted == byte || wanted == UInt8(ascii: "?") {
                name = name.dropFirst()
            } else if let last = retry {
                name = last.name.dropFirst()
                pattern = last.pattern
                retry = (name, pattern)
            } else {
                return false
            }
        }
        return pattern.allSatisfy { $0 == star }
    }
}
