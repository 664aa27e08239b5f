import KeystorePOSIX

// The envelope carries a wrapped file key in front of its stream. No chunk depends on it, so the key can be wrapped
// anew without touching one.
extension SealedStream {
    private static let magic: [UInt8] = Array("KSSEALED".utf8)
    private static let envelopeVersion: UInt8 = 1
    private static let wrappedKeySizes: ClosedRange<Int> = 1...1024

    /// Writes a wrapped file key, of 1 to 1,024 bytes, where its stream will follow.
    public static func writeEnvelope(wrappedKey: some Collection<UInt8>, to output: Int32) throws(SealedStreamError) {
        try writeEnvelope(wrappedKey: Array(wrappedKey), to: .output(output))
    }

    /// Returns the wrapped file key, and leaves `input` at the start of the stream.
    public static func readEnvelope(from input: Int32) throws(SealedStreamError) -> [UInt8] {
        try readEnvelope(from: .input(input))
    }

    package static func writeEnvelope(wrappedKey: [UInt8], to output: Descriptor) throws(SealedStreamError) {
        guard wrappedKeySizes.contains(wrappedKey.count) else { throw .invalidKey }
        try output.writeChunk(magic + [envelopeVersion] + UInt16(wrappedKey.count).bigEndianBytes + wrappedKey)
    }

    package static func readEnvelope(from input: Descriptor) throws(SealedStreamError) -> [UInt8] {
        guard try input.readField(count: magic.count, ifShort: .notSealed) == magic else { throw .notSealed }
        let fields = try input.readField(count: 3)
        guard fields[0] == envelopeVersion else { throw .unknownVersion(Int(fields[0])) }
        let size = Int(field: fields[1...])
        guard wrappedKeySizes.contains(size) else { throw .damaged }
        return try input.readField(count: size)
    }
}
