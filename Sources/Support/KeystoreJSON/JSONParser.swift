import KeystorePOSIX
import SecretMemory

extension JSON {
    package static let maxDepth: Int = 16

    /// Parses RFC 8259 strictly, and also refuses a repeated member name, on which two readers could disagree.
    ///
    /// A value takes more memory than its text, so `maxValues` bounds their number. Strings share `document`'s buffer.
    package init(parsing document: SecretBytes, maxValues: Int) throws(JSONError) {
        self = try document.withBytes { bytes throws(JSONError) in
            var parser = JSONParser(document: document, bytes: bytes, maxValues: maxValues)
            return try parser.parseDocument()
        }
    }
}

private struct JSONParser {
    let document: SecretBytes
    let bytes: UnsafeRawBufferPointer
    let maxValues: Int
    var offset: Int = 0
    var values: Int = 0
    /// Holds each unescaped string at its own offset, so that a document takes one block however many it has.
    var unescaped: LockedBlock?

    private var next: UInt8? { offset < bytes.count ? bytes[offset] : nil }

    mutating func parseDocument() throws(JSONError) -> JSON {
        let value = try parseValue(depth: 0)
        skipBlanks()
        guard next == nil else { throw fault("text after the value") }
        return value
    }

    private mutating func parseValue(depth: Int) throws(JSONError) -> JSON {
        values += 1
        guard values <= maxValues else { throw .tooManyValues(limit: maxValues) }
        skipBlanks()
        switch next {
        case UInt8(ascii: "{"), UInt8(ascii: "["):
            guard depth < JSON.maxDepth else { throw .tooDeep(limit: JSON.maxDepth) }
            return try next == UInt8(ascii: "{") ? parseObject(depth: depth + 1) : parseArray(depth: depth + 1)
        case UInt8(ascii: "\""): return .string(.secret(try parseString()))
        case UInt8(ascii: "t"): return try parseWord("true", as: .bool(true))
        case UInt8(ascii: "f"): return try parseWord("false", as: .bool(false))
        case UInt8(ascii: "n"): return try parseWord("null", as: .null)
        default: return try parseNumber()
        }
    }

    private mutating func parseObject(depth: Int) throws(JSONError) -> JSON {
        offset += 1
        var members: [JSON.Member] = []
        if skipBlanks(andTake: "}") { return .object(members) }
        members.reserveCapacity(4)
        repeat {
            skipBlanks()
            guard next == UInt8(ascii: "\"") else { throw fault("expected a member name") }
            let name = try parseString().withBytes { String(decoding: $0, as: UTF8.self) }
            guard skipBlanks(andTake: ":") else { throw fault("expected a colon") }
            members.append(JSON.Member(name, try parseValue(depth: depth)))
        } while skipBlanks(andTake: ",")
        guard skipBlanks(andTake: "}") else { throw fault("expected a comma or a closing brace") }
        guard !repeatsAName(members) else { throw fault("a repeated member name") }
        return .object(members)
    }

    private func repeatsAName(_ members: [JSON.Member]) -> Bool {
        guard members.count <= 8 else { return Set(members.map { Array($0.name.utf8) }).count != members.count }
        return members.indices.contains { index in
            members[..<index].contains { $0.name.isIdentical(to: members[index].name) }
        }
    }

    private mutating func parseArray(depth: Int) throws(JSONError) -> JSON {
        offset += 1
        var elements: [JSON] = []
        if skipBlanks(andTake: "]") { return .array(elements) }
        repeat {
            elements.append(try parseValue(depth: depth))
        } while skipBlanks(andTake: ",")
        guard skipBlanks(andTake: "]") else { throw fault("expected a comma or a closing bracket") }
        return .array(elements)
    }

    private mutating func parseWord(_ word: String, as value: JSON) throws(JSONError) -> JSON {
        guard bytes[offset...].starts(with: word.utf8) else { throw fault("expected a value") }
        offset += word.utf8.count
        return value
    }

    private mutating func parseNumber() throws(JSONError) -> JSON {
        let start = offset
        _ = take("-")
        guard take("0") || skipDigits() else { throw fault("expected a value") }
        if take("."), !skipDigits() { throw fault("expected a digit") }
        if take("e") || take("E") {
            _ = take("+") || take("-")
            guard skipDigits() else { throw fault("expected a digit") }
        }
        let text = String(decoding: bytes[start..<offset], as: UTF8.self)
        return Int(text).map(JSON.integer) ?? .otherNumber(text)
    }

    private mutating func parseString() throws(JSONError) -> SecretBytes {
        let start = offset + 1
        var end = start
        var hasEscapes = false
        var allBits: UInt8 = 0
        let bytes = bytes
        while end < bytes.count, bytes[end] != UInt8(ascii: "\"") {
            let byte = bytes[end]
            guard byte >= 0x20 else { throw .syntax("a control character in a string", offset: end) }
            allBits |= byte
            if byte == UInt8(ascii: "\\") {
                hasEscapes = true
                end += 1
            }
            end += 1
        }
        guard end < bytes.count else { throw fault("an unfinished string") }
        let raw = document.slice(start..<end)
        guard allBits < 0x80 || raw.isUTF8 else { throw fault("a string that is not UTF-8") }
        offset = start
        let text = hasEscapes ? try unescape(until: end) : raw
        offset = end + 1
        return text
    }

    private mutating func unescape(until end: Int) throws(JSONError) -> SecretBytes {
        let block = unescaped ?? LockedBlock(count: bytes.count)
        unescaped = block
        var range = offset..<offset
        // No escape is shorter than what it stands for.
        func append(_ byte: UInt8) {
            block.bytes[range.upperBound] = byte
            range = range.lowerBound..<range.upperBound + 1
        }
        while offset < end {
            guard take("\\") else {
                append(bytes[offset])
                offset += 1
                continue
            }
            let escape = Unicode.Scalar(bytes[offset])
            offset += 1
            switch escape {
            case "\"", "\\", "/": append(UInt8(ascii: escape))
            case "b": append(0x08)
            case "f": append(0x0C)
            case "n": append(0x0A)
            case "r": append(0x0D)
            case "t": append(0x09)
            case "u": for byte in try parseEscapedScalar().utf8 { append(byte) }
            default: throw fault("an unknown escape")
            }
        }
        return SecretBytes(block, range: range)
    }

    private mutating func parseEscapedScalar() throws(JSONError) -> Unicode.Scalar {
        var value = try parseCodeUnit()
        if (0xD800...0xDBFF).contains(value), take("\\"), take("u") {
            let low = try parseCodeUnit()
            if (0xDC00...0xDFFF).contains(low) { value = 0x10000 + (value - 0xD800) << 10 + (low - 0xDC00) }
        }
        guard let scalar = Unicode.Scalar(value) else { throw fault("half of a surrogate pair") }
        return scalar
    }

    private mutating func parseCodeUnit() throws(JSONError) -> UInt32 {
        var unit: UInt32 = 0
        for _ in 0..<4 {
            guard let byte = next, let digit = Character(Unicode.Scalar(byte)).hexDigitValue else {
                throw fault("expected four hexadecimal digits")
            }
            unit = unit << 4 | UInt32(digit)
            offset += 1
        }
        return unit
    }

    private mutating func skipDigits() -> Bool {
        let start = offset
        while let byte = next, byte >= UInt8(ascii: "0"), byte <= UInt8(ascii: "9") { offset += 1 }
        return offset > start
    }

    private mutating func skipBlanks() {
        while let byte = next, byte == 0x20 || byte == 0x0A || byte == 0x0D || byte == 0x09 { offset += 1 }
    }

    private mutating func skipBlanks(andTake character: Unicode.Scalar) -> Bool {
        skipBlanks()
        return take(character)
    }

    private mutating func take(_ character: Unicode.Scalar) -> Bool {
        guard next == UInt8(ascii: character) else { return false }
        offset += 1
        return true
    }

    private func fault(_ problem: String) -> JSONError { .syntax(problem, offset: offset) }
}

extension SecretBytes {
    package var isUTF8: Bool {
        withBytes { !transcode($0.makeIterator(), from: UTF8.self, to: UTF32.self, stoppingOnError: true) { _ in } }
    }
}
