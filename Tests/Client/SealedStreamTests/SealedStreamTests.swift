import Foundation
import SealedStream
import SecretMemory
import Testing

private let chunk = 65_536
private let sealedChunk = chunk + 16
private let headerSize = 13

/// Bytes that depend on their count alone, and repeat in no chunk.
private func sample(_ count: Int) -> Data {
    var seed = [UInt16(truncatingIfNeeded: count), 2, 3]
    let words = (0...count / 4).map { _ in Int32(truncatingIfNeeded: jrand48(&seed)) }
    return words.withUnsafeBytes { Data($0.prefix(count)) }
}

/// A file without a name, positioned at its start.
private func file(holding data: Data = Data()) throws -> FileHandle {
    var template = Array((NSTemporaryDirectory() + "/sealed-XXXXXX").utf8CString)
    let handle = FileHandle(fileDescriptor: mkstemp(&template), closeOnDealloc: true)
    unlink(template)
    try handle.write(contentsOf: data)
    try handle.seek(toOffset: 0)
    return handle
}

private func filter(_ data: Data, _ body: (Int32, Int32) throws -> Void) throws -> Data {
    let (input, output) = (try file(holding: data), try file())
    try withExtendedLifetime(input) { try body(input.fileDescriptor, output.fileDescriptor) }
    try output.seek(toOffset: 0)
    return try output.readToEnd() ?? Data()
}

struct SealedStreamTests {
    let key: FileKey

    init() throws { key = try FileKey() }

    func seal(_ data: Data) throws -> Data { try filter(data) { try SealedStream.seal(from: $0, to: $1, key: key) } }

    func unseal(_ data: Data) throws -> Data {
        try filter(data) { try SealedStream.unseal(from: $0, to: $1, key: key) }
    }

    func read(_ range: Range<Int>? = nil, of data: Data) throws -> Data {
        let handle = try file(holding: data)
        defer { withExtendedLifetime(handle) {} }
        let reader = try SealedStreamReader(handle.fileDescriptor, key: key)
        return try reader.read(range ?? 0..<reader.count).withUnsafeBytes { Data($0) }
    }

    func expectRefused(_ data: Data, _ comment: Comment) {
        #expect(throws: SealedStreamError.self, comment) { try unseal(data) }
        #expect(throws: SealedStreamError.self, comment) { try read(of: data) }
    }

    @Test(arguments: [0, 1, 16, chunk - 1, chunk, chunk + 1, 2 * chunk - 1, 2 * chunk, 3 * chunk + 5])
    func everySizeComesBack(size: Int) throws {
        let plaintext = sample(size)
        let sealed = try seal(plaintext)
        #expect(sealed.count == headerSize + size + 16 * (size / chunk + 1))
        #expect(try unseal(sealed) == plaintext)
        #expect(try read(of: sealed) == plaintext)
    }

    @Test(arguments: [2 * chunk, 2 * chunk + 100])
    func aStreamThatIsCutOrExtendedFails(size: Int) throws {
        let sealed = try seal(sample(size))
        let nearChunkEnds = [0, 1, 2].flatMap { index in [-1, 0, 1, 15].map { headerSize + index * sealedChunk + $0 } }
        for length in Array(0..<headerSize) + nearChunkEnds + [sealed.count - 16, sealed.count - 1] {
            expectRefused(sealed.prefix(length), "cut to \(length)")
        }
        for added in [1, 16, sealedChunk - 16, sealedChunk] {
            expectRefused(sealed + Data(count: added), "\(added) added")
        }
    }

    @Test(arguments: [
        [1, 0, 2, 3], [0, 1, 3, 2], [1, 2, 3], [0, 2, 3], [0, 1, 3], [3], [0, 0, 2, 3], [0, 1, 1, 2, 3],
        [0, 1, 2, 3, 3],
        [0, 1, 2, 3, 0],
    ])
    func anotherSequenceOfChunksFails(order: [Int]) throws {
        let sealed = try seal(sample(3 * chunk + 100))
        func arranged(_ order: [Int]) -> Data {
            order.reduce(sealed.prefix(headerSize)) {
                $0 + sealed.dropFirst(headerSize + $1 * sealedChunk).prefix(sealedChunk)
            }
        }
        try #require(arranged([0, 1, 2, 3]) == sealed)
        expectRefused(arranged(order), "\(order)")
    }

    @Test(arguments: [0, 20]) func everyFlippedBitFails(size: Int) throws {
        let sealed = try seal(sample(size))
        for bit in 0..<sealed.count * 8 {
            var changed = sealed
            changed[bit / 8] ^= 1 << (bit % 8)
            expectRefused(changed, "bit \(bit)")
        }
    }

    @Test func aChunkOfAnotherStreamFailsEvenUnderTheSameKey() throws {
        let (first, second) = (try seal(sample(chunk + 1)), try seal(sample(chunk + 1)))
        expectRefused(first.dropLast(17) + second.suffix(17), "spliced")
    }

    @Test func anotherKeyFails() throws {
        #expect(throws: SealedStreamError.damaged) { try unseal(SealedStreamTests().seal(sample(5))) }
        #expect(throws: SealedStreamError.invalidKey) { try FileKey(bytes: SecretBytes(copying: sample(16))) }
    }

    @Test func anyRangeIsRead() throws {
        let plaintext = sample(2 * chunk + 50)
        let sealed = try seal(plaintext)
        let edges = [0, 1, chunk - 1, chunk, chunk + 1, 2 * chunk, plaintext.count]
        for start in edges {
            for end in edges where end >= start { #expect(try read(start..<end, of: sealed) == plaintext[start..<end]) }
        }
        for range in [-1..<1, 0..<plaintext.count + 1, Int.min..<Int.max] {
            #expect(throws: SealedStreamError.outOfRange) { try read(range, of: sealed) }
        }
    }

    @Test func aRangeNeedsOnlyItsOwnChunks() throws {
        let plaintext = sample(3 * chunk)
        var sealed = try seal(plaintext)
        for index in [0, 2] { sealed[headerSize + index * sealedChunk] ^= 1 }
        #expect(try read(chunk..<2 * chunk, of: sealed) == plaintext[chunk..<2 * chunk])
        #expect(throws: SealedStreamError.damaged) { try read(chunk..<2 * chunk + 1, of: sealed) }
    }

    @Test func aStreamIsFoundBehindItsEnvelope() throws {
        let sealed = try filter(sample(9)) { input, output in
            try SealedStream.writeEnvelope(wrappedKey: [1, 2, 3], to: output)
            try SealedStream.seal(from: input, to: output, key: key)
        }
        let opened = try filter(sealed) { input, output in
            #expect(try SealedStream.readEnvelope(from: input) == [1, 2, 3])
            #expect(try SealedStreamReader(input, key: key).read(2..<9) == SecretBytes(copying: sample(9)[2...]))
            try SealedStream.unseal(from: input, to: output, key: key)
        }
        #expect(opened == sample(9))
    }

    @Test func aFaultyEnvelopeIsNamed() {
        let cases: [(String, SealedStreamError)] = [
            ("", .notSealed), ("KSSEALEX\u{1}\0\u{1}k", .notSealed), ("KSSEALED\u{2}\0\u{1}k", .unknownVersion(2)),
            ("KSSEALED\u{1}\0\0", .damaged), ("KSSEALED\u{1}\0\u{2}k", .damaged),
            ("KSSEALED\u{1}\u{4}\u{1}" + String(repeating: "k", count: 1025), .damaged),
        ]
        for (text, error) in cases {
            #expect(throws: error) {
                try filter(Data(text.utf8)) { input, _ in _ = try SealedStream.readEnvelope(from: input) }
            }
        }
    }
}
