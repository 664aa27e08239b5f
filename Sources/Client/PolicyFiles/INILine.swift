internal import CInih
import KeystorePOSIX
import KeystoreText

/// One line of a policy file.
///
/// libinih is given one line at a time. Given a file, it reports only the first error, passes over a section without
/// settings, joins an indented line to the one before, and cuts what is too long without a word.
enum INILine: Equatable {
    /// Empty, or a comment.
    case blank
    case section(String)
    case setting(key: String, value: String)

    /// libinih's buffer also holds a line ending and a NUL.
    private static let maxLength: Int = Int(INI_MAX_LINE) - 3
    /// Its `MAX_SECTION`, less the NUL.
    private static let maxSectionLength: Int = 49

    /// A file's lines, whichever system's line endings it has.
    static func split(_ bytes: [UInt8]) throws(Complaint) -> [String] {
        do {
            return try String(text: bytes, of: "the file")
                .split(omittingEmptySubsequences: false) { $0 == "\n" || $0 == "\r\n" || $0 == "\r" }
                .map { String($0).withoutLeadingMarks.withoutSurroundingBlanks }
        } catch {
            throw Complaint(error.diagnostic.cause, error.diagnostic.nextStep)
        }
    }

    /// Takes a line as `split` gives it.
    init(_ text: String) throws(Complaint) {
        guard !text.utf8.contains(0) else {
            throw Complaint("the line holds a NUL byte", "Remove it, and save the file as UTF-8 text.")
        }
        guard !text.isEmpty, !Self.isComment(text) else {
            self = .blank
            return
        }
        guard !text.unicodeScalars.contains("\u{FFFD}") else {
            throw Complaint("the line is not UTF-8", "Save the file as UTF-8.")
        }
        guard text.utf8.count <= Self.maxLength else {
            throw Complaint("the line is longer than \(Self.maxLength) bytes", "Shorten it.")
        }
        if Self.opensSection(text) {
            self = .section(try Self.sectionName(in: text))
        } else if let entry: Entry = Self.parse(text), !entry.key.isEmpty {
            self = .setting(key: entry.key, value: Self.bare(entry.value))
        } else {
            throw Complaint("'\(text)' is not a setting", "Write Key=value, or start a comment with #.")
        }
    }

    static func opensSection(_ text: String) -> Bool { text.utf8.first == UInt8(ascii: "[") }

    private static func isComment(_ text: String) -> Bool { text.utf8.first.map("#;".utf8.contains) ?? false }

    /// A value without a comment after it or quotes around it. libinih knows only the comments that start with `;`.
    private static func bare(_ value: String) -> String {
        let end: String.Index? = value.indices.first { value[$0].isWhitespace && value[$0...].dropFirst().first == "#" }
        let text: String = String(value[..<(end ?? value.endIndex)]).withoutSurroundingBlanks
        let isQuoted: Bool = text.count >= 2 && text.first == text.last && (text.first == "\"" || text.first == "'")
        return isQuoted ? String(text.dropFirst().dropLast()).withoutSurroundingBlanks : text
    }

    private static func sectionName(in text: String) throws(Complaint) -> String {
        // libinih names a section only along with a setting in it.
        guard let entry: Entry = parse(text + "\nkey="), let end = text.utf8.firstIndex(of: UInt8(ascii: "]")) else {
            throw Complaint("the section's name is not closed", "End it with ].")
        }
        guard text.utf8[..<end].count - 1 <= maxSectionLength else {
            throw Complaint("the section's name is longer than \(maxSectionLength) bytes", "Shorten it.")
        }
        let rest: String = String(decoding: text.utf8[end...].dropFirst(), as: UTF8.self).withoutSurroundingBlanks
        guard rest.isEmpty || isComment(rest) else {
            throw Complaint("'\(rest)' follows the section's name", "Put it on a line of its own.")
        }
        return entry.section
    }

    private struct Entry {
        let section: String
        let key: String
        let value: String

        init(_ section: UnsafePointer<CChar>?, _ key: UnsafePointer<CChar>?, _ value: UnsafePointer<CChar>?) {
            func text(_ pointer: UnsafePointer<CChar>?) -> String {
                pointer.map { String(cString: $0).withoutSurroundingBlanks } ?? ""
            }
            (self.section, self.key, self.value) = (text(section), text(key), text(value))
        }
    }

    private static func parse(_ text: String) -> Entry? {
        var entry: Entry?
        let faultyLine: Int32 = withUnsafeMutablePointer(to: &entry) { result in
            ini_parse_string(
                text,
                { result, section, key, value in
                    result?.assumingMemoryBound(to: Entry?.self).pointee = Entry(section, key, value)
                    return 1
                }, result)
        }
        return faultyLine == 0 ? entry : nil
    }
}
