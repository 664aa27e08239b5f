import Glibc

/// The bytes are not the ASN.1 that was expected.
package struct MalformedASN1: Error, Equatable {
    package init() {}
}

/// One ASN.1 value, read as tolerantly as real devices require: lengths and numbers need not be minimal, any non-zero
/// BOOLEAN is true, and no order is checked. Children are parsed only when asked for, so nesting costs nothing.
package struct ASN1: Sendable {
    package enum Tag: Hashable, Sendable {
        case universal(Int)
        case context(Int)
        case other

        static let boolean: Tag = .universal(1)
        package static let integer: Tag = .universal(2)
        static let bitString: Tag = .universal(3)
        static let octetString: Tag = .universal(4)
        static let objectIdentifier: Tag = .universal(6)
        static let enumerated: Tag = .universal(10)
        package static let sequence: Tag = .universal(16)
        package static let set: Tag = .universal(17)
        package static let utcTime: Tag = .universal(23)
        package static let generalizedTime: Tag = .universal(24)
    }

    package let tag: Tag
    /// The value as it was written, which is what a signature covers.
    package let encoded: ArraySlice<UInt8>
    package let content: ArraySlice<UInt8>

    /// Reads exactly one value.
    package init(_ bytes: some Collection<UInt8>) throws(MalformedASN1) {
        var rest = ArraySlice(bytes)
        try self.init(takingFrom: &rest)
        guard rest.isEmpty else { throw MalformedASN1() }
    }

    /// Reads the first value, and leaves what follows it.
    package init(takingFrom rest: inout ArraySlice<UInt8>) throws(MalformedASN1) {
        let whole = rest
        func next() throws(MalformedASN1) -> Int {
            guard let byte = rest.popFirst() else { throw MalformedASN1() }
            return Int(byte)
        }
        let first = try next()
        var number = first & 0x1F
        if number == 0x1F {
            var byte: Int
            number = 0
            repeat {
                guard number < 1 << 28 else { throw MalformedASN1() }
                byte = try next()
                number = number << 7 | byte & 0x7F
            } while byte & 0x80 != 0
        }
        var length = try next()
        if length >= 0x80 {
            let count = length - 0x80
            guard (1...4).contains(count) else { throw MalformedASN1() }
            length = 0
            for _ in 0..<count { length = try length << 8 | next() }
        }
        guard length <= rest.count else { throw MalformedASN1() }
        tag = first >> 6 == 0 ? .universal(number) : first >> 6 == 2 ? .context(number) : .other
        content = rest.prefix(length)
        rest = rest.dropFirst(length)
        encoded = whole[..<content.endIndex]
    }

    /// The values inside, of which there must be at least `least`.
    package func children(of expected: Tag = .sequence, atLeast least: Int = 0) throws(MalformedASN1) -> [ASN1] {
        var rest = try content(of: expected)
        var children: [ASN1] = []
        while !rest.isEmpty { children.append(try ASN1(takingFrom: &rest)) }
        guard children.count >= least else { throw MalformedASN1() }
        return children
    }

    /// The one value inside an explicit tag or an OCTET STRING.
    package func inner() throws(MalformedASN1) -> ASN1 { try ASN1(content) }

    package func boolean() throws(MalformedASN1) -> Bool { try content(of: .boolean).contains { $0 != 0 } }

    package func octets() throws(MalformedASN1) -> [UInt8] { Array(try content(of: .octetString)) }

    /// A BIT STRING of whole bytes.
    package func bits() throws(MalformedASN1) -> [UInt8] {
        guard try content(of: .bitString).first == 0 else { throw MalformedASN1() }
        return Array(content.dropFirst())
    }

    /// An INTEGER's bytes without leading zeros. It is taken to be positive, as serial numbers are meant to be.
    package func magnitude() throws(MalformedASN1) -> [UInt8] { Array(try content(of: .integer).drop { $0 == 0 }) }

    /// An INTEGER or an ENUMERATED that fits an `Int`.
    package func integer() throws(MalformedASN1) -> Int {
        let digits = content.drop { $0 == 0 }
        guard tag == .integer || tag == .enumerated, let first = content.first, digits.count <= 8 else {
            throw MalformedASN1()
        }
        let number = digits.reduce(first < 0x80 ? 0 : -1) { $0 << 8 | Int($1) }
        guard (number < 0) == (first >= 0x80) else { throw MalformedASN1() }
        return number
    }

    package func identifier() throws(MalformedASN1) -> ObjectID {
        ObjectID(content: Array(try content(of: .objectIdentifier)))
    }

    /// Any kind of string, read as UTF-8.
    package var text: String { String(decoding: content, as: UTF8.self) }

    /// A UTCTime or a GeneralizedTime in UTC, as seconds since 1970.
    package func time() throws(MalformedASN1) -> Int {
        let digits = content.prefix { (0x30...0x39).contains($0) }.map { Int32($0 - 0x30) }
        guard content.last == UInt8(ascii: "Z"),
            (tag == .utcTime && digits.count == 12) || (tag == .generalizedTime && digits.count == 14)
        else { throw MalformedASN1() }
        var pairs = stride(from: 0, to: digits.count, by: 2).map { digits[$0] * 10 + digits[$0 + 1] }
        if tag == .utcTime { pairs.insert(pairs[0] < 50 ? 20 : 19, at: 0) }
        var parts = tm()
        parts.tm_year = pairs[0] * 100 + pairs[1] - 1900
        parts.tm_mon = pairs[2] - 1
        parts.tm_mday = pairs[3]
        parts.tm_hour = pairs[4]
        parts.tm_min = pairs[5]
        parts.tm_sec = pairs[6]
        return timegm(&parts)
    }

    private func content(of expected: Tag) throws(MalformedASN1) -> ArraySlice<UInt8> {
        guard tag == expected else { throw MalformedASN1() }
        return content
    }
}

/// An OBJECT IDENTIFIER, held as it is encoded.
package struct ObjectID: Hashable, Sendable, ExpressibleByArrayLiteral {
    let content: [UInt8]

    fileprivate init(content: [UInt8]) { self.content = content }

    package init(arrayLiteral arcs: Int...) {
        content = ([arcs.prefix(2).reduce(0) { $0 * 40 + $1 }] + arcs.dropFirst(2)).flatMap(DER.base128)
    }
}
