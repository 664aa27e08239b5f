import KeystorePOSIX

/// Words for the user, some of them stressed. It interpolates only other phrases and numbers, so other people's text
/// can enter only through `name` and `quoting`, which make it harmless.
struct Phrase: Equatable, Sendable, ExpressibleByStringInterpolation {
    struct Span: Equatable {
        let text: String
        var isStressed: Bool = false
    }

    struct StringInterpolation: StringInterpolationProtocol {
        var spans: [Span] = []

        init(literalCapacity: Int, interpolationCount: Int) {}

        mutating func appendLiteral(_ text: String) { spans.append(Span(text: text)) }
        mutating func appendInterpolation(_ phrase: Phrase) { spans += phrase.spans }
        mutating func appendInterpolation(_ number: Int) { spans.append(Span(text: String(number))) }
    }

    private let spans: [Span]

    private init(spans: [Span]) { self.spans = spans }

    init(stringLiteral text: String) { spans = [Span(text: text)] }

    init(stringInterpolation: StringInterpolation) { spans = stringInterpolation.spans }

    init(joining phrases: [Phrase], with separator: String) {
        spans = Array(phrases.map(\.spans).joined(separator: [Span(text: separator)]))
    }

    var stressed: Phrase { Phrase(spans: [Span(text: plain, isStressed: true)]) }

    var plain: String { spans.map(\.text).joined() }

    /// In the markup of desktop notifications.
    var markup: String {
        let entities: [Unicode.Scalar: String] = ["&": "&amp;", "<": "&lt;", ">": "&gt;"]
        return spans.map { span in
            let text = span.text.unicodeScalars.map { entities[$0] ?? String($0) }.joined()
            return span.isStressed ? "<b>\(text)</b>" : text
        }.joined()
    }

    /// For a display that shows no markup, and may drop whatever looks like a tag.
    var withoutTags: String { plain.unicodeScalars.map { $0 == "<" ? Self.escape($0) : String($0) }.joined() }
}

// MARK: Other people's text

extension Phrase {
    /// One plain word stands as it is. Anything else, which might read as a sentence, is quoted.
    static func name(_ text: String, limit: Int) -> Phrase {
        isPlainWord(text, limit: limit) ? Phrase(stringLiteral: text) : quoted(text.unicodeScalars, limit: limit)
    }

    static func isPlainWord(_ text: String, limit: Int) -> Bool {
        (1...limit).contains(text.utf8.count) && !text.hasSuffix(".") && !text.hasSuffix(":")
            && text.unicodeScalars.allSatisfy {
                $0.isASCII && ($0.properties.isAlphabetic || "0123456789._@-:[]+/".unicodeScalars.contains($0))
            }
    }

    /// Prose, in which the kind and number of blanks and quotation marks do not matter.
    static func quoting(_ text: String, limit: Int) -> Phrase {
        var scalars: [Unicode.Scalar] = []
        for scalar in text.unicodeScalars {
            let usual = usualForm(of: scalar)
            if usual == nil || usual != scalars.last { scalars.append(usual ?? scalar) }
        }
        return quoted(scalars, limit: limit)
    }

    /// Text that this program or the daemon wrote, having quoted whatever was not its own.
    static func trusted(_ text: String) -> Phrase { Phrase(stringLiteral: text.printable) }

    /// Nothing inside can pass for the closing mark, push words to a line of their own, or draw over another line.
    /// `limit` counts bytes as Assuan sends them.
    private static func quoted(_ scalars: some Sequence<Unicode.Scalar>, limit: Int) -> Phrase {
        var text = ""
        var room = limit
        var previous: Unicode.Scalar?
        var marks = 0
        for scalar in scalars {
            marks = scalar.properties.isGraphemeExtend ? marks + 1 : 0
            let isOdd = usualForm(of: scalar).map { $0 != scalar || $0 == previous } ?? false
            let piece =
                isOdd || marks > 2 || scalar.properties.isNoncharacterCodePoint
                ? escape(scalar) : String(scalar).printable
            room -= scalar == "%" ? 3 : piece.utf8.count
            text += room < 0 ? "..." : piece
            if room < 0 { break }
            previous = scalar
        }
        return Phrase(stringLiteral: "\"\(text)\"")
    }

    /// A space for whatever is drawn as one, and an apostrophe for whatever is drawn as a quotation mark.
    private static func usualForm(of scalar: Unicode.Scalar) -> Unicode.Scalar? {
        if scalar.properties.isWhitespace || scalar == "\u{2800}" { return " " }
        let lookAlikes =
            "`\u{B4}\u{2B9}\u{2BA}\u{2BC}\u{2DD}\u{2EE}\u{2F6}\u{5F4}\u{2032}\u{2033}\u{2036}\u{275D}\u{275E}\u{3003}"
        return scalar.properties.isQuotationMark || lookAlikes.unicodeScalars.contains(scalar) ? "'" : nil
    }

    private static func escape(_ scalar: Unicode.Scalar) -> String { "\\u{\(String(scalar.value, radix: 16))}" }
}
