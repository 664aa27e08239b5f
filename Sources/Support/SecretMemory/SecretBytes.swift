import KeystorePOSIX

/// Bytes that must not outlive their use: a passcode, a key, a plaintext.
///
/// They lie in memory that is locked against swapping (as far as `RLIMIT_MEMLOCK` allows) and left out of core files,
/// and are wiped when the last copy of the value goes. Printing shows only their number. Copies share one buffer.
public struct SecretBytes: Sendable {
    @usableFromInline let block: LockedBlock
    @usableFromInline let range: Range<Int>

    /// That part of the block must not be written again.
    @usableFromInline
    package init(_ block: LockedBlock, range: Range<Int>) {
        self.block = block
        self.range = range
    }

    /// Copies `bytes`. Wiping the original is up to the caller.
    public init(copying bytes: some Collection<UInt8>) {
        self.init(count: bytes.count) { $0.copyBytes(from: bytes) }
    }

    /// Makes `count` zero bytes and lets `fill` write them in place, so that the secret never lies anywhere else.
    @inlinable
    public init<Failure>(count: Int, fill: (UnsafeMutableRawBufferPointer) throws(Failure) -> Void) throws(Failure) {
        let block = LockedBlock(count: count)
        try fill(block.bytes)
        self.init(block, range: 0..<count)
    }

    /// The number of bytes.
    @inlinable public var count: Int { range.count }

    /// Whether there are no bytes.
    @inlinable public var isEmpty: Bool { range.isEmpty }

    /// Lends the bytes to `body`. The pointer must not be kept, and a copy made of the bytes is not protected.
    @inlinable
    public func withUnsafeBytes<Result, Failure>(
        _ body: (UnsafeRawBufferPointer) throws(Failure) -> Result
    ) throws(Failure) -> Result {
        defer { withExtendedLifetime(block) {} }
        return try body(UnsafeRawBufferPointer(rebasing: block.bytes[range]))
    }

    /// A copy in ordinary memory, for bytes that are public.
    package var disclosed: [UInt8] { withUnsafeBytes { Array($0) } }

    /// A part, cut to fit. It shares the buffer, and so keeps the whole from being wiped.
    package func slice(_ part: Range<Int>) -> SecretBytes {
        let fitted = part.clamped(to: 0..<count)
        return SecretBytes(block, range: range.lowerBound + fitted.lowerBound..<range.lowerBound + fitted.upperBound)
    }

    /// A copy of `parts`, one after the other, in a buffer that is wiped apart from theirs.
    package init(joining parts: any ByteSource...) {
        var buffer = SecretBuffer(capacity: parts.reduce(0) { $0 + $1.count })
        for part in parts { buffer.append(part) }
        self = buffer.finish()
    }
}

extension SecretBytes: ByteSource {
    @inlinable
    package func withBytes<Result, Failure>(
        _ body: (UnsafeRawBufferPointer) throws(Failure) -> Result
    ) throws(Failure) -> Result {
        try withUnsafeBytes(body)
    }
}

extension SecretBytes: Equatable {
    /// Compares in a time that depends on the lengths alone.
    public static func == (left: SecretBytes, right: SecretBytes) -> Bool { left.equalsInConstantTime(right) }
}

extension SecretBytes: CustomStringConvertible, CustomDebugStringConvertible, CustomReflectable {
    /// The number of bytes, and nothing of them.
    public var description: String { "<\(count) secret bytes>" }
    /// The same as `description`.
    public var debugDescription: String { description }
    /// Empty, so that `dump` shows no bytes.
    public var customMirror: Mirror { Mirror(self, children: [:]) }
}
