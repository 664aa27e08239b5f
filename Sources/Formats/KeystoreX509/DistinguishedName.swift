import KeystoreCryptography
import KeystorePOSIX
import KeystoreText

/// A subject, read from OpenSSL's `/O=b/CN=a` or from RFC 4514's `CN=a,O=b`, which lists the same parts last to first.
package struct DistinguishedName {
    /// A byte of the text, and whether an escape or quotation marks took away its meaning.
    private typealias Token = (byte: UInt8, isLiteral: Bool)

    private var parts: [[UInt8]] = []

    package var der: [UInt8] { DER.sequence(parts) }
    var isEmpty: Bool { parts.isEmpty }

    package init(parsing text: String) throws(X509Error) {
        let bytes = Array(text.drop(while: \.isWhitespace).utf8)
        let isSlashed = bytes.first == UInt8(ascii: "/")
        let tokens = try Self.tokens(in: bytes[...], isSlashed: isSlashed)
        for part in Self.split(tokens[...], at: isSlashed ? "/" : ",") where !part.isEmpty {
            let entries = Self.split(part, at: "+")
            guard isSlashed || !entries.contains(where: Self.hasEncodedValue) else {
                throw X509Error(
                    "a value in the subject starts with #, which RFC 4514 takes for encoded bytes",
                    nextStep: "Give the value as text, and write \\# to mean the mark.")
            }
            parts.append(DER.set(try entries.map(Self.attribute)))
        }
        if !isSlashed { parts.reverse() }
    }

    /// An encoded name in the form of RFC 4514.
    package static func text(of name: ASN1) -> String {
        ((try? name.children()) ?? []).reversed().map { part in
            ((try? part.children(of: .set)) ?? []).map(text(ofAttribute:)).joined(separator: "+")
        }.joined(separator: ",")
    }

    private static func text(ofAttribute entry: ASN1) -> String {
        guard let fields = try? entry.children(atLeast: 2) else { return "?" }
        let id = try? fields[0].identifier()
        let name = NameAttribute.all.first { $0.id == id }?.names[0] ?? "#" + Array(fields[0].encoded).hex
        let special = "\\\",+;<>".unicodeScalars
        return name + "="
            + fields[1].text.unicodeScalars.map { (special.contains($0) ? "\\" : "") + String($0) }.joined()
    }

    private static func tokens(in text: ArraySlice<UInt8>, isSlashed: Bool) throws(X509Error) -> [Token] {
        var rest = text
        var tokens: [Token] = []
        var isQuoted = false
        while let byte = rest.popFirst() {
            if byte == UInt8(ascii: "\""), !isSlashed {
                isQuoted.toggle()
            } else if byte != UInt8(ascii: "\\") {
                tokens.append((byte, isQuoted))
            } else if !isSlashed,
                let coded = [UInt8](hex: String(decoding: rest.prefix(2), as: UTF8.self))?.first
            {
                tokens.append((coded, true))
                rest = rest.dropFirst(2)
            } else if let escaped = rest.popFirst() {
                tokens.append((escaped, true))
            } else {
                throw X509Error("the subject ends in a backslash", nextStep: "Write two to mean one.")
            }
        }
        guard !isQuoted else {
            throw X509Error("a quotation mark in the subject is not closed", nextStep: "Write \\\" to mean the mark.")
        }
        return tokens
    }

    /// The pieces come without their surrounding blanks.
    private static func split(_ tokens: ArraySlice<Token>, at mark: Unicode.Scalar, times: Int = .max)
        -> [ArraySlice<Token>]
    {
        func isBlank(_ token: Token) -> Bool { !token.isLiteral && [0x20, 0x09, 0x0A, 0x0D].contains(token.byte) }
        return tokens.split(maxSplits: times, omittingEmptySubsequences: false) {
            !$0.isLiteral && $0.byte == mark.value
        }
        .map { piece in piece.drop(while: isBlank).dropLast(piece.reversed().prefix(while: isBlank).count) }
    }

    private static func hasEncodedValue(_ entry: ArraySlice<Token>) -> Bool {
        guard let first = split(entry, at: "=", times: 1).dropFirst().first?.first else { return false }
        return first == (UInt8(ascii: "#"), false)
    }

    private static func attribute(_ tokens: ArraySlice<Token>) throws(X509Error) -> [UInt8] {
        let sides = split(tokens, at: "=", times: 1).map { $0.map(\.byte) }
        let name = String(decoding: sides.first ?? [], as: UTF8.self)
        guard sides.count == 2 else {
            throw X509Error(
                "'\(name)' in the subject is not of the form TYPE=value",
                nextStep: "Write /O=Example/CN=web or CN=web,O=Example, with a backslash before a / , or + in a value.")
        }
        let attribute = try NameAttribute.named(name)
        // `CN=a/O=b` and `/CN=a,O=b` mix the two forms, and would otherwise give one long value.
        let pieces = split(tokens, at: "/").flatMap { split($0, at: ",") }
        for piece in pieces.dropFirst() {
            let inner = split(piece, at: "=", times: 1)
            if inner.count == 2,
                (try? NameAttribute.named(String(decoding: inner[0].map(\.byte), as: UTF8.self))) != nil
            {
                throw X509Error(
                    "the subject mixes slashes and commas between its parts",
                    nextStep: "Write /O=Example/CN=web or CN=web,O=Example.")
            }
        }
        return try attribute.encode(sides[1])
    }
}
