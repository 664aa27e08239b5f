internal import CYAML
import Glibc
import KeystorePOSIX
import KeystoreText

/// The text of a YAML file, without the faults that libyaml misreads or cannot place.
struct YAMLText {
    static let mostBytes: Int = 1 << 20

    let utf8: [UInt8]
    private let path: String
    private let lines: [Substring]

    init(file path: String) throws {
        let bytes = try Files.read(path, limit: Self.mostBytes)
        let text: String
        do {
            text = try String(text: bytes, of: "the file", allowsUTF16: true)
        } catch {
            throw SetupError("\(path):1: \(error)", nextStep: "Save the file as UTF-8.")
        }
        self.path = path
        utf8 = Array(text.utf8)
        lines = text.split(omittingEmptySubsequences: false, whereSeparator: \.isNewline)
        for (index, line) in lines.enumerated() {
            guard !line.unicodeScalars.contains(where: { $0 == "\u{FFFD}" || $0 == "\0" }) else {
                throw fault(inLine: index, "the line is not UTF-8", "Save the file as UTF-8.")
            }
            // libyaml compares each with all the others, and copies its prefix into every tag.
            guard !line.utf8.starts(with: "%TAG".utf8) else {
                throw fault(inLine: index, "%TAG is not supported", "Remove the line.")
            }
            if let scalar = Self.hiddenScalar(in: line) {
                let digits = String(scalar.value, radix: 16, uppercase: true)
                throw fault(
                    inLine: index, "the line holds the invisible character U+\(digits.count < 4 ? "00" : "")\(digits)",
                    "Type it again, with plain spaces.")
            }
        }
    }

    /// Lends a parser that is at the start of the text, which must not be empty.
    func parsing<Result>(_ body: (UnsafeMutablePointer<yaml_parser_t>) throws -> Result) throws -> Result {
        let parser: UnsafeMutablePointer<yaml_parser_t> = .allocate(capacity: 1)
        defer { parser.deallocate() }
        guard yaml_parser_initialize(parser) == 1 else { throw SystemError("read \(path)", code: ENOMEM) }
        defer { yaml_parser_delete(parser) }
        return try utf8.withUnsafeBufferPointer { bytes in
            yaml_parser_set_input_string(parser, bytes.baseAddress, bytes.count)
            return try body(parser)
        }
    }

    /// What libyaml found. Lines count from 0.
    func fault(_ problem: String, inLine index: Int) -> SetupError {
        lines.dropFirst(index).first?.prefix(while: \.isWhitespace).contains("\t") == true
            ? fault(inLine: index, "the line is indented with a tab", "Indent it with spaces.")
            : fault(inLine: index, problem, "Mend the YAML there.")
    }

    /// The line in which this byte lies.
    func line(at offset: Int) -> Int { String(decoding: utf8.prefix(offset), as: UTF8.self).count(where: \.isNewline) }

    func fault(inLine index: Int, _ cause: String, _ nextStep: String) -> SetupError {
        SetupError("\(path):\(index + 1): \(cause)", nextStep: nextStep)
    }

    /// One that lies before the line's value. Text from a web page is often indented with no-break spaces, which YAML
    /// takes for part of a name, so that the setting would land in another block and be ignored there.
    private static func hiddenScalar(in line: Substring) -> Unicode.Scalar? {
        let code = Array(line.unicodeScalars.prefix { $0 != "#" })
        return code.prefix((code.firstIndex(of: ":") ?? code.count) + 2).first {
            !$0.isASCII && ($0.properties.isWhitespace || $0.isInvisible)
        }
    }
}
