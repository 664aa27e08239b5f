import KeystoreText

/// One line of a policy file. No line continues another.
enum INILine: Equatable {
    /// Empty, or a comment.
    case blank
    case section(String)
    case setting(key: String, value: String)

    private static let maxLength: Int = 197
    private static let maxSectionLength: Int = 49

    /// A file's lines, whichever system's line endings it has.
    static func split(_ bytes: [UInt8]) throws(UnplacedFault) -> [String] {
        do {
            return try String(text: bytes, of: "the file")
                .split(omittingEmptySubsequences: false) { $0 == "\n" || $0 == "\r\n" || $0 == "\r" }
                .map { String($0).withoutLeadingMarks.withoutSurroundingBlanks }
        } catch {
            throw UnplacedFault(error.diagnostic.cause, error.diagnostic.nextStep)
        }
    }

    /// Takes a line as `split` gives it.
    init(_ text: String) throws(UnplacedFault) {
        guard !text.utf8.contains(0) else {
            throw UnplacedFault("the line holds a NUL byte", "Remove it, and save the file as UTF-8 text.")
        }
        guard !text.isEmpty, !Self.isComment(text) else {
            self = .blank
            return
        }
        guard !text.unicodeScalars.contains("\u{FFFD}") else {
            throw UnplacedFault("the line is not UTF-8", "Save the file as UTF-8.")
        }
        guard text.utf8.count <= Self.maxLength else {
            throw UnplacedFault("the line is longer than \(Self.maxLength) bytes", "Shorten it.")
        }
        self = try Self.opensSection(text) ? Self.section(in: text) : Self.setting(in: text)
    }

    static func opensSection(_ text: String) -> Bool { text.utf8.first == UInt8(ascii: "[") }

    private static func isComment(_ text: String) -> Bool { text.utf8.first.map("#;".utf8.contains) ?? false }

    private static func isBlank(_ byte: UInt8) -> Bool { " \t\u{B}\u{C}".utf8.contains(byte) }

    private static func section(in text: String) throws(UnplacedFault) -> INILine {
        guard let end = beforeSemicolonComment(text).firstIndex(of: UInt8(ascii: "]")) else {
            throw UnplacedFault("the section's name is not closed", "End it with ].")
        }
        let name = text.utf8[..<end].dropFirst()
        guard name.count <= maxSectionLength else {
            throw UnplacedFault("the section's name is longer than \(maxSectionLength) bytes", "Shorten it.")
        }
        let rest = trimmed(text.utf8[end...].dropFirst())
        guard rest.isEmpty || isComment(rest) else {
            throw UnplacedFault("'\(rest)' follows the section's name", "Put it on a line of its own.")
        }
        return .section(trimmed(name))
    }

    private static func setting(in text: String) throws(UnplacedFault) -> INILine {
        let code = beforeSemicolonComment(text)
        guard let sign = code.firstIndex(where: "=:".utf8.contains),
            case let key = trimmed(code[..<sign]).withoutLeadingMarks.withoutSurroundingBlanks, !key.isEmpty
        else { throw UnplacedFault("'\(text)' is not a setting", "Write Key=value, or start a comment with #.") }
        return .setting(key: key, value: bare(trimmed(code[sign...].dropFirst())))
    }

    /// A `;` after an ASCII blank starts a comment anywhere in a line.
    private static func beforeSemicolonComment(_ text: String) -> Substring.UTF8View {
        let bytes = text.utf8
        let end = bytes.indices.first {
            isBlank(bytes[$0]) && bytes[$0...].dropFirst().first == UInt8(ascii: ";")
        }
        return bytes[..<(end ?? bytes.endIndex)]
    }

    /// A value without a `#` comment after it or quotes around it.
    private static func bare(_ value: String) -> String {
        let end = value.indices.first { value[$0].isWhitespace && value[$0...].dropFirst().first == "#" }
        let text = String(value[..<(end ?? value.endIndex)]).withoutSurroundingBlanks
        let isQuoted = text.count >= 2 && text.first == text.last && (text.first == "\"" || text.first == "'")
        return isQuoted ? String(text.dropFirst().dropLast()).withoutSurroundingBlanks : text
    }

    private static func trimmed(_ bytes: Substring.UTF8View) -> String {
        String(decoding: bytes.drop(while: isBlank), as: UTF8.self).withoutSurroundingBlanks
    }
}
