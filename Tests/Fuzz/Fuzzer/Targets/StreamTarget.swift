import Glibc
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

@testable import SealedStream

/// Envelopes and sealed streams. An input that starts with 0xFF lists pieces of genuine streams, to be put together.
struct StreamTarget: FuzzTarget {
    private static let chunkSize = 1024
    private let key: FileKey
    private let (file, output): (ScratchFile, ScratchFile)
    /// The header and the chunks of each genuine stream. All have one key, which is the worst case.
    private var streams: [(pieces: [[UInt8]], plaintext: [UInt8])] = []

    init() throws {
        key = try FileKey(bytes: fixedSecret(1))
        file = try ScratchFile("input")
        output = try ScratchFile("output")
        for count in [0, 1, 1023, 1024, 1025, 2500] {
            let header = [1] + UInt32(Self.chunkSize).bigEndianBytes + count.bigEndianBytes
            let cipher = try ChunkCipher(header: Header(from: file.holding(header)), key: key)
            let plaintext = (0..<count).map { UInt8(($0 + count) % 251) }
            let source = try file.holding(plaintext)
            let chunks = try (0...count / Self.chunkSize).map { index in
                Array(try cipher.seal(chunk: index) { buffer throws(SystemError) in try source.fill(buffer) })
            }
            streams.append(([header] + chunks, plaintext))
        }
    }

    func seeds() -> [[UInt8]] {
        let wholes = streams.map { Array($0.pieces.joined()) }
        let lists: [[UInt8]] = [[0xFF, 6, 7, 8], [0xFF, 12, 13, 14, 15]]
        return wholes + lists + ["KSSEALED".ascii + [1, 0, 2, 7, 7] + wholes[1]]
    }

    func run(_ input: [UInt8]) throws {
        if input.first == 0xFF {
            let pieces = streams.flatMap(\.pieces)
            return try open(input.dropFirst().prefix(8).flatMap { pieces[Int($0) % pieces.count] }, at: 0)
        }
        guard let wrapped = try? SealedStream.readEnvelope(from: file.holding(input)) else {
            return try input.first == 0 ? sealAndOpen(input) : open(input, at: 0)
        }
        try SealedStream.writeEnvelope(wrappedKey: wrapped, to: output.holding([]))
        let envelope = try output.rewound().readToEnd(limit: .max)
        expect(input.starts(with: envelope), "an envelope has one form")
        try open(input, at: envelope.count)
    }

    private func open(_ bytes: [UInt8], at start: Int) throws {
        let stream = streams.first { bytes[start...].starts(with: $0.pieces[0]) }
        let (plaintext, isGenuine) = (stream?.plaintext ?? [], stream?.pieces.joined().elementsEqual(bytes[start...]))
        let source = try file.holding(bytes)
        lseek(source.number, start, SEEK_SET)
        let reader = try? SealedStreamReader(source.number, key: key)
        var delivered: [UInt8] = []
        let opens: Void? = try? SealedStream.unseal(
            from: source, key: key, progress: { _ in }, deliver: { delivered += $0 })
        expect((opens != nil) == (isGenuine == true), "a stream opens exactly if it is unchanged")
        expect(opens == nil ? plaintext.starts(with: delivered) : plaintext == delivered, "only plaintext is written")
        guard let reader else { return expect(opens == nil, "the reader opens what is unchanged") }
        expect(reader.count == plaintext.count, "the reader's length is authentic")
        expect((try? reader.read(0..<reader.count))?.disclosed == opens.map { plaintext }, "both ways of reading agree")
        let range = Int(bytes.last ?? 0) * reader.count / 255..<reader.count
        if let part = try? reader.read(range) {
            expect(part.disclosed == Array(plaintext[range]), "a range is authentic")
        }
    }

    private func sealAndOpen(_ plaintext: [UInt8]) throws {
        try SealedStream.seal(from: file.holding(plaintext), to: output.holding([]), key: key) { _ in }
        let reader = try SealedStreamReader(output.rewound().number, key: key)
        expect(try reader.read(0..<reader.count).disclosed == plaintext, "a stream opens to what was sealed")
    }
}
