import Glibc
import KeystorePOSIX
import KeystoreVarlink
import SecretMemory
import TestSupport
import Testing

struct MessageStreamTests {
    static let limit = 5000

    /// Packets reach the reader one write at a time, which splits a message at known places without any timing.
    func stream(
        fed parts: [String], as type: __socket_type = SOCK_STREAM, timeout: Duration = .seconds(60)
    ) throws -> (stream: MessageStream, peer: Descriptor) {
        var ends: [Int32] = [0, 0]
        let result = socketpair(AF_UNIX, Int32(type.rawValue | SOCK_CLOEXEC.rawValue), 0, &ends)
        try #require(result == 0)
        let (near, peer) = (Descriptor(owning: ends[0], name: "near"), Descriptor(owning: ends[1], name: "peer"))
        for part in parts { try peer.write(part) }
        return (MessageStream(near, maxSize: Self.limit, timeout: timeout), peer)
    }

    func next(_ stream: MessageStream) throws -> String? {
        try stream.receive().map { String(decoding: $0.disclosed, as: UTF8.self) }
    }

    @Test(arguments: 1..<9)
    func findsPipelinedMessagesWhereverTheyAreSplit(cut: Int) throws {
        let text = "one\0\0two\0"
        let stream = try stream(fed: [String(text.prefix(cut)), String(text.dropFirst(cut))], as: SOCK_SEQPACKET).stream
        #expect(try (0..<4).map { _ in try next(stream) } == ["one", "", "two", nil])
    }

    @Test func withoutWaitingItTakesOnlyWhatIsWholeAndFits() throws {
        let (stream, peer) = try stream(fed: ["one\0three\0ha"])
        func atHand(_ limit: Int) -> String? {
            stream.receiveWithoutWaiting(upTo: limit).map { String(decoding: $0.disclosed, as: UTF8.self) }
        }
        #expect([3, 4, 5, 9].map(atHand) == ["one", nil, "three", nil])
        let long = String(repeating: "x", count: Self.limit)
        try peer.write("lf\0" + long + "\0")
        #expect([9, Self.limit, Self.limit].map(atHand) == ["half", nil, nil])
        #expect(try next(stream) == long)
    }

    @Test func takesAMessageExactlyAtTheLimit() throws {
        let message = String(repeating: "x", count: Self.limit)
        let stream = try stream(fed: ["a\0", message, "\0b\0"]).stream
        #expect(try (0..<3).map { _ in try next(stream) } == ["a", message, "b"])
    }

    @Test(arguments: [1, 2, 20_000])
    func skipsAMessagePastTheLimit(excess: Int) throws {
        let stream = try stream(fed: [String(repeating: "x", count: Self.limit + excess), "\0next\0"]).stream
        #expect(throws: MessageStream.Failure.tooLarge) { try stream.receive() }
        try stream.skipMessage()
        #expect(try next(stream) == "next")
    }

    @Test func holdsTheLimitForAMessageThatFollowsASkippedOne() throws {
        let message = String(repeating: "x", count: Self.limit + 1) + "\0"
        let stream = try stream(fed: [message, message, "next\0"]).stream
        for _ in 0..<2 {
            try #require(throws: MessageStream.Failure.tooLarge) { try stream.receive() }
            try stream.skipMessage()
        }
        #expect(try next(stream) == "next")
    }

    @Test func skipsAMessageThatGetsNoMemory() throws {
        let stream = try stream(fed: [String(repeating: "x", count: 2000), "\0next\0"]).stream
        #expect(throws: MessageStream.Failure.noRoom) { try stream.receive { _ in false } }
        try stream.skipMessage()
        #expect(try next(stream) == "next")
    }

    @Test func reportsAPeerThatLeavesInsideAMessage() throws {
        let stream = try stream(fed: ["half"]).stream
        #expect(throws: MessageStream.Failure.cutShort) { try stream.receive() }
    }

    @Test func givesUpOnAPeerThatStalls() throws {
        let (stream, peer) = try stream(fed: ["half"], timeout: .milliseconds(1))
        defer { withExtendedLifetime(peer) {} }
        #expect(throws: MessageStream.Failure.system(SystemError("read near", code: ETIMEDOUT))) {
            try stream.receive()
        }
    }
}
