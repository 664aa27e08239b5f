internal import CKeystoreCBOR

/// The part of CBOR that attestations and CTAP use: no floats, tags or indefinite lengths.
package indirect enum CBOR: Equatable, Sendable {
    package struct Malformed: Error {
        package init() {}
    }

    package struct Pair: Equatable, Sendable {
        let key: CBOR
        let value: CBOR

        package init(key: CBOR, value: CBOR) {
            self.key = key
            self.value = value
        }
    }

    case integer(Int)
    case bytes([UInt8])
    case text([UInt8])
    case array([CBOR])
    case map([Pair])
    case boolean(Bool)
    case null

    /// No real map comes near this, and it bounds the search for repeated keys.
    private static let maxPairs: Int = 64
    private static let maxDepth: Int = 8

    package init(_ text: String) { self = .text(Array(text.utf8)) }

    /// The keys are written in the order given, which must be the canonical one.
    package init(_ pairs: KeyValuePairs<String, CBOR>) { self = .map(pairs.map { Pair(key: CBOR($0), value: $1) }) }

    /// Reads exactly one value.
    package init(decoding bytes: [UInt8]) throws(Malformed) {
        var rest = bytes[...]
        try self.init(takingFrom: &rest)
        guard rest.isEmpty else { throw Malformed() }
    }

    package init(takingFrom rest: inout ArraySlice<UInt8>, depth: Int = 0) throws(Malformed) {
        guard !rest.isEmpty, depth <= Self.maxDepth else { throw Malformed() }
        let token = rest.withUnsafeBufferPointer { shim_cbor_next($0.baseAddress, $0.count) }
        guard token.size >= 1, token.size <= rest.count, let value = Int(exactly: token.value) else {
            throw Malformed()
        }
        let whole = rest.prefix(token.size)
        rest = rest.dropFirst(token.size)
        switch token.kind {
        case .unsigned: self = .integer(value)
        case .negative: self = .integer(-1 - value)
        case .bytes where value < whole.count: self = .bytes(Array(whole.suffix(value)))
        case .text where value < whole.count: self = .text(Array(whole.suffix(value)))
        case .boolean: self = .boolean(value != 0)
        case .null: self = .null
        case .array:
            var elements: [CBOR] = []
            for _ in 0..<value { elements.append(try CBOR(takingFrom: &rest, depth: depth + 1)) }
            self = .array(elements)
        case .map where value <= Self.maxPairs:
            var pairs: [Pair] = []
            for _ in 0..<value {
                let key = try CBOR(takingFrom: &rest, depth: depth + 1)
                guard !pairs.contains(where: { $0.key == key }) else { throw Malformed() }
                pairs.append(Pair(key: key, value: try CBOR(takingFrom: &rest, depth: depth + 1)))
            }
            self = .map(pairs)
        default: throw Malformed()
        }
    }

    package var encoded: [UInt8] {
        func head(_ encode: (UnsafeMutablePointer<UInt8>?, Int) -> Int) -> [UInt8] {
            var buffer = [UInt8](repeating: 0, count: 9)
            let count = encode(&buffer, 9)
            return Array(buffer[..<count])
        }
        return switch self {
        case .integer(let number):
            head {
                number < 0 ? cbor_encode_negint(UInt64(-1 - number), $0, $1) : cbor_encode_uint(UInt64(number), $0, $1)
            }
        case .bytes(let bytes): head { cbor_encode_bytestring_start(bytes.count, $0, $1) } + bytes
        case .text(let bytes): head { cbor_encode_string_start(bytes.count, $0, $1) } + bytes
        case .array(let elements):
            head { cbor_encode_array_start(elements.count, $0, $1) } + elements.flatMap(\.encoded)
        case .map(let pairs):
            head { cbor_encode_map_start(pairs.count, $0, $1) } + pairs.flatMap { $0.key.encoded + $0.value.encoded }
        case .boolean(let value): head { cbor_encode_bool(value, $0, $1) }
        case .null: head(cbor_encode_null)
        }
    }

    package subscript(key: CBOR) -> CBOR? {
        if case .map(let pairs) = self { pairs.first { $0.key == key }?.value } else { nil }
    }

    package subscript(key: String) -> CBOR? { self[CBOR(key)] }

    package var bytes: [UInt8]? {
        if case .bytes(let bytes) = self { bytes } else { nil }
    }

    package var string: String? {
        if case .text(let bytes) = self { String(decoding: bytes, as: UTF8.self) } else { nil }
    }
}
