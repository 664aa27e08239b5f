/// Contiguous bytes that can be lent to C without a copy, whether or not they are secret.
@usableFromInline
package protocol ByteSource {
    var count: Int { get }

    /// The pointer is valid only until `body` returns.
    func withBytes<Result, Failure>(_ body: (UnsafeRawBufferPointer) throws(Failure) -> Result) throws(Failure)
        -> Result
}

extension [UInt8]: ByteSource {
    @inlinable
    package func withBytes<Result, Failure>(
        _ body: (UnsafeRawBufferPointer) throws(Failure) -> Result
    ) throws(Failure) -> Result {
        try withUnsafeBufferPointer { buffer throws(Failure) in try body(UnsafeRawBufferPointer(buffer)) }
    }
}

extension UnsafeRawBufferPointer: ByteSource {
    @inlinable
    package func withBytes<Result, Failure>(
        _ body: (UnsafeRawBufferPointer) throws(Failure) -> Result
    ) throws(Failure) -> Result {
        try body(self)
    }
}

extension ByteSource {
    /// Compares in a time that depends on the lengths alone.
    package func equalsInConstantTime(_ other: some ByteSource) -> Bool {
        guard count == other.count else { return false }
        return withBytes { left in other.withBytes { right in difference(left, right) == 0 } }
    }
}

/// Kept out of line, so that the optimiser cannot learn that its caller only tests for zero and stop early.
@inline(never)
private func difference(_ left: UnsafeRawBufferPointer, _ right: UnsafeRawBufferPointer) -> UInt8 {
    zip(left, right).reduce(0) { $0 | ($1.0 ^ $1.1) }
}

extension FixedWidthInteger {
    package var bigEndianBytes: [UInt8] { withUnsafeBytes(of: bigEndian) { Array($0) } }
}
