import KeystoreOffload
import KeystorePOSIX

// The same calls for tasks. `progress` is called on the call's own thread.
extension SealedStream {
    /// Seals `input` to its end. `progress` is told how many bytes of plaintext are done.
    public static func seal(
        from input: Int32, to output: Int32, key: FileKey, progress: @escaping @Sendable (Int) -> Void = { _ in }
    ) async throws(SealedStreamError) {
        try await offload { try seal(from: input, to: output, key: key, progress: progress) }
    }

    /// Opens a stream. Only authentic chunks are written, but a later one can fail: discard the output after an error.
    public static func unseal(
        from input: Int32, to output: Int32, key: FileKey, progress: @escaping @Sendable (Int) -> Void = { _ in }
    ) async throws(SealedStreamError) {
        try await offload { try unseal(from: input, to: output, key: key, progress: progress) }
    }

    /// Writes a wrapped file key, of 1 to 1,024 bytes, where its stream will follow.
    public static func writeEnvelope(wrappedKey: some Collection<UInt8>, to output: Int32)
        async throws(SealedStreamError)
    {
        try await offload { [bytes = Array(wrappedKey)] in try writeEnvelope(wrappedKey: bytes, to: output) }
    }

    /// Returns the wrapped file key, and leaves `input` at the start of the stream.
    public static func readEnvelope(from input: Int32) async throws(SealedStreamError) -> [UInt8] {
        try await offload { try readEnvelope(from: input) }
    }

    static func offload<Value: Sendable>(_ work: @escaping @Sendable () throws -> Value)
        async throws(SealedStreamError) -> Value
    {
        do {
            return try await Offload.run { _ in try work() }
        } catch let error as SystemError {
            throw .inputOutput(action: error.action, code: error.code)
        } catch {
            throw error as? SealedStreamError ?? .cancelled
        }
    }
}
