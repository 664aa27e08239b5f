import KeystorePOSIX

/// Encrypts data of any size in constant memory. `docs/sealed-stream.md` gives the format.
///
/// Every call starts at each descriptor's present position, and leaves it open. Pipes work. An `async` call ends with
/// `SealedStreamError.cancelled` when its task is cancelled.
public enum SealedStream: Sendable {
    /// Fills a buffer with plaintext, wholly unless that has ended, and returns the number of bytes.
    package typealias Source = (UnsafeMutableRawBufferPointer) throws(SystemError) -> Int

    /// Seals `input` to its end. `progress` is told how many bytes of plaintext are done.
    public static func seal(
        from input: Int32, to output: Int32, key: FileKey, progress: (Int) -> Void = { _ in }
    ) throws(SealedStreamError) {
        try seal(from: .input(input), to: .output(output), key: key, progress: progress)
    }

    /// Opens a stream. Only authentic chunks are written, but a later one can fail: discard the output after an error.
    public static func unseal(
        from input: Int32, to output: Int32, key: FileKey, progress: (Int) -> Void = { _ in }
    ) throws(SealedStreamError) {
        let output: Descriptor = .output(output)
        try unseal(from: .input(input), key: key, progress: progress) { chunk throws(SystemError) in
            try output.write(chunk)
        }
    }

    package static func seal(
        from input: Descriptor, to output: Descriptor, key: FileKey, progress: (Int) -> Void
    ) throws(SealedStreamError) {
        try seal(to: output, key: key, progress: progress) { buffer throws(SystemError) in try input.fill(buffer) }
    }

    package static func seal(
        to output: Descriptor, key: FileKey, progress: (Int) -> Void, fill: Source
    ) throws(SealedStreamError) {
        let cipher = try ChunkCipher(header: Header(), key: key)
        try output.writeChunk(cipher.header.bytes)
        for index in 0... {
            let chunk = try cipher.seal(chunk: index, fill: fill)
            try output.writeChunk(chunk)
            let missing = cipher.sealedChunkSize - chunk.count
            progress((index + 1) * cipher.chunkSize - missing)
            if missing > 0 { break }
        }
    }

    /// Lends each authentic chunk to `deliver`.
    package static func unseal(
        from input: Descriptor, key: FileKey, progress: (Int) -> Void,
        deliver: (UnsafeRawBufferPointer) throws(SystemError) -> Void
    ) throws(SealedStreamError) {
        let cipher = try ChunkCipher(header: Header(from: input), key: key)
        for index in 0... {
            let chunk = try cipher.open(chunk: index, from: input)
            try translatingSystemError { () throws(SystemError) in try deliver(chunk) }
            progress(index * cipher.chunkSize + chunk.count)
            if chunk.count < cipher.chunkSize { break }
        }
    }
}
