/// Bytes that do not have the layout that was expected.
@usableFromInline package struct MalformedSSH: Error, Equatable {
    @usableFromInline package init() {}
}

/// Reads the data types of RFC 4251, section 5. It copies nothing, so over a buffer it can read a private key.
@usableFromInline package struct SSHReader<Bytes: RandomAccessCollection<UInt8>> {
    @usableFromInline package var rest: Bytes.SubSequence

    @inlinable package init(_ bytes: Bytes) { rest = bytes[...] }

    @inlinable package mutating func bytes(_ count: Int) throws(MalformedSSH) -> Bytes.SubSequence {
        guard count >= 0, count <= rest.count else { throw MalformedSSH() }
        defer { rest = rest.dropFirst(count) }
        return rest.prefix(count)
    }

    @inlinable package mutating func byte() throws(MalformedSSH) -> UInt8 {
        guard let byte = rest.popFirst() else { throw MalformedSSH() }
        return byte
    }

    package mutating func boolean() throws(MalformedSSH) -> Bool { try byte() != 0 }

    @inlinable package mutating func uint32() throws(MalformedSSH) -> UInt32 {
        try bytes(4).reduce(0) { $0 << 8 | UInt32($1) }
    }

    package mutating func uint64() throws(MalformedSSH) -> UInt64 { try bytes(8).reduce(0) { $0 << 8 | UInt64($1) } }

    @inlinable package mutating func string() throws(MalformedSSH) -> Bytes.SubSequence {
        try bytes(Int(clamping: uint32()))
    }

    /// A string that holds nothing but strings.
    package mutating func strings() throws(MalformedSSH) -> [[UInt8]] {
        var inner = SSHReader<[UInt8]>(Array(try string()))
        var strings: [[UInt8]] = []
        while !inner.rest.isEmpty { strings.append(Array(try inner.string())) }
        return strings
    }

    /// The name of an algorithm or the like: printable ASCII without blanks, so that it compares bytewise.
    package mutating func name() throws(MalformedSSH) -> String {
        let name = try string()
        guard name.allSatisfy({ $0 > 0x20 && $0 < 0x7F }) else { throw MalformedSSH() }
        return String(decoding: name, as: UTF8.self)
    }

    /// An mpint that is not negative, big-endian and without leading zeros.
    package mutating func magnitude() throws(MalformedSSH) -> Bytes.SubSequence {
        let digits = try string()
        guard digits.first ?? 0 < 0x80 else { throw MalformedSSH() }
        return digits.drop { $0 == 0 }
    }

    /// Fails if anything is left.
    package func finish() throws(MalformedSSH) {
        guard rest.isEmpty else { throw MalformedSSH() }
    }
}
