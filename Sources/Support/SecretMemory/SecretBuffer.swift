import KeystorePOSIX

/// Builds a secret whose length is not known beforehand. Growing leaves no copy behind.
@usableFromInline
package struct SecretBuffer: ~Copyable {
    @usableFromInline var block: LockedBlock
    @usableFromInline package internal(set) var count: Int = 0

    package init(capacity: Int = 256) {
        block = LockedBlock(count: capacity)
    }

    @inlinable package var capacity: Int { block.bytes.count }

    @usableFromInline
    package mutating func reserve(capacity wanted: Int) {
        guard wanted > capacity else { return }
        let larger = LockedBlock(count: wanted)
        withBytes { larger.bytes.copyMemory(from: $0) }
        block = larger
    }

    @inlinable
    package mutating func append(_ byte: UInt8) {
        makeRoom(for: 1)
        block.bytes[count] = byte
        count += 1
    }

    @inlinable
    package mutating func append(_ bytes: some ByteSource) {
        append(atMost: bytes.count) { room in
            bytes.withBytes { room.copyMemory(from: $0) }
            return room.count
        }
    }

    /// Lets `fill` write up to `limit` bytes in place. It returns how many it wrote, and so does this.
    @discardableResult
    @inlinable
    package mutating func append<Failure>(
        atMost limit: Int, _ fill: (UnsafeMutableRawBufferPointer) throws(Failure) -> Int
    ) throws(Failure) -> Int {
        makeRoom(for: limit)
        let added = try fill(UnsafeMutableRawBufferPointer(rebasing: block.bytes[count..<count + limit]))
        count += added
        return added
    }

    @inlinable
    package func withBytes<Result, Failure>(
        _ body: (UnsafeRawBufferPointer) throws(Failure) -> Result
    ) throws(Failure) -> Result {
        try body(UnsafeRawBufferPointer(rebasing: block.bytes[..<count]))
    }

    /// Hands over the bytes without copying them.
    package consuming func finish() -> SecretBytes { SecretBytes(block, range: 0..<count) }

    @inlinable
    mutating func makeRoom(for added: Int) {
        if count + added > capacity { reserve(capacity: max(count + added + 64, capacity * 2)) }
    }
}
