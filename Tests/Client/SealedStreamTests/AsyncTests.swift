import Foundation
import SealedStream
import SecretMemory
import TestSupport
import Testing

struct AsyncTests {
    let folder: TemporaryFolder
    let key: FileKey
    /// More than a pipe holds.
    let content = Data((0..<300_000).map { UInt8(truncatingIfNeeded: $0 / 7) })

    init() throws {
        folder = try TemporaryFolder()
        key = try FileKey()
    }

    func file(_ name: String, _ content: Data = Data()) throws -> FileHandle {
        let url = URL(filePath: "\(folder.path)/\(name)")
        try content.write(to: url)
        return try FileHandle(forUpdating: url)
    }

    @Test func twoTasksWorkAtTheEndsOfAPipe() async throws {
        let (input, output, pipe) = try (file("in", content), file("out"), Pipe())
        let sealing = Task {
            let end = pipe.fileHandleForWriting
            try await SealedStream.writeEnvelope(wrappedKey: Data([9, 1, 2]).dropFirst(), to: end.fileDescriptor)
            try await SealedStream.seal(from: input.fileDescriptor, to: end.fileDescriptor, key: key)
            try end.close()
        }
        let end = pipe.fileHandleForReading.fileDescriptor
        #expect(try await SealedStream.readEnvelope(from: end) == [1, 2])
        try await SealedStream.unseal(from: end, to: output.fileDescriptor, key: key)
        try await sealing.value
        try output.seek(toOffset: 0)
        #expect(try output.readToEnd() == content)
    }

    @Test func tasksShareAReader() async throws {
        let (input, sealed) = try (file("in", content), file("sealed"))
        try await SealedStream.seal(from: input.fileDescriptor, to: sealed.fileDescriptor, key: key)
        try sealed.seek(toOffset: 0)
        let reader = try await SealedStreamReader(sealed.fileDescriptor, key: key)
        try await withThrowingTaskGroup { group in
            for start in stride(from: 0, to: 200_000, by: 10_000) {
                let range = start..<start + 70_000
                group.addTask {
                    let part = try await reader.read(range)
                    #expect(part == SecretBytes(copying: content[range]))
                }
            }
            try await group.waitForAll()
        }
        try sealed.close()
    }

    @Test(arguments: [true, false])
    func cancellingEndsAWaitForAPipe(thatIsRead isInput: Bool) async throws {
        let (file, pipe, watched) = try (file("file", content), Pipe(), Pipe())
        let input = isInput ? pipe.fileHandleForReading : file
        let task = Task {
            try await SealedStream.seal(
                from: input.fileDescriptor, to: watched.fileHandleForWriting.fileDescriptor, key: key)
        }
        // The header comes first. Then either the input is silent, or nobody reads the output.
        #expect(try watched.fileHandleForReading.read(upToCount: 1) == Data([1]))
        task.cancel()
        await #expect(throws: SealedStreamError.cancelled) { try await task.value }
        try pipe.fileHandleForWriting.close()
    }
}
