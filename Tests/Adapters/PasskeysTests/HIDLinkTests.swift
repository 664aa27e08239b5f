import Testing

@testable import Passkeys

/// A link that has given out the channels 1 and 2.
private struct Device {
    var link = HIDLink()
    var now = Duration.zero

    init() {
        for _ in 1...2 { _ = send(.initialize, nonce, on: .max) }
    }

    mutating func send(
        _ command: HIDMessage.Command, _ payload: [UInt8] = [], on channel: UInt32 = 1, from peer: Int = 0
    )
        -> [HIDLink.Effect]
    {
        HIDMessage(channel: channel, command: command, payload: payload).reports.flatMap { write($0, from: peer) }
    }

    mutating func write(_ start: [UInt8], from peer: Int = 0) -> [HIDLink.Effect] {
        link.receive(start + repeatElement(0, count: 64 - start.count), from: peer, at: now)
    }

    mutating func wait(_ milliseconds: Int) -> [HIDLink.Effect] {
        now += .milliseconds(milliseconds)
        return link.tick(at: now)
    }
}

private let nonce: [UInt8] = [1, 2, 3, 4, 5, 6, 7, 8]
private let longPing: [UInt8] = [0, 0, 0, 1, 0x81, 1, 0]

private func reply(_ command: HIDMessage.Command, _ payload: [UInt8], on channel: UInt32 = 1, to peer: Int = 0)
    -> [HIDLink.Effect]
{
    [.send(HIDMessage(channel: channel, command: command, payload: payload), to: peer)]
}

@Test(arguments: [0, 1, 57, 58, 116, 117, 7609])
func aPingOfAnySizeComesBack(size: Int) {
    var device = Device()
    let payload = (0..<size).map { UInt8(truncatingIfNeeded: $0) }
    #expect(device.send(.ping, payload) == reply(.ping, payload))
    #expect(device.link.deadline == nil)
}

private let malformed: [([UInt8], UInt8)] = [
    ([0, 0, 0, 0, 0x81], 0x0B), ([0, 0, 0, 3, 0x81], 0x0B), ([255, 255, 255, 255, 0x81], 0x0B),
    ([0, 0, 0, 0, 0x86, 0, 8], 0x0B), ([0, 0, 0, 1, 0x86, 0, 7], 0x03), ([0, 0, 0, 1, 0x86, 255, 255], 0x03),
    ([0, 0, 0, 1, 0x81, 0x1D, 0xBA], 0x03), ([0, 0, 0, 1, 0x90], 0x03), ([0, 0, 0, 1, 0x83, 0, 1], 0x01),
    ([0, 0, 0, 1, 0xBB], 0x01),
]

@Test(arguments: malformed)
func aMalformedReportGetsTheStandardsError(report: [UInt8], status: UInt8) {
    var device = Device()
    let channel = report.prefix(4).reduce(0) { $0 << 8 | UInt32($1) }
    #expect(device.write(report) == reply(.error, [status], on: channel))
    #expect(device.send(.ping) == reply(.ping, []))
}

@Test(arguments: [[0, 0, 0, 1, 1], longPing])
func aReportOutOfTurnEndsItsMessage(report: [UInt8]) {
    var device = Device()
    #expect(device.write(longPing) == [])
    #expect(device.write(report) == reply(.error, [0x04]))
    #expect(device.write([0, 0, 0, 1, 0]) == [])
    #expect(device.link.deadline == nil)
}

@Test func aHalfSentMessageHoldsTheDeviceForOneSecondHoweverItTrickles() {
    var device = Device()
    _ = device.write(longPing)
    #expect(device.wait(999) == [])
    #expect(device.write([0, 0, 0, 1, 0]) == [])
    #expect(device.send(.ping, on: 2) == reply(.error, [0x06], on: 2))
    #expect(device.wait(1) == reply(.error, [0x05]))
    #expect(device.send(.ping, on: 2) == reply(.ping, [], on: 2))
}

@Test func aRequestIsKeptAliveAndOnlyItsOwnClientCancelsIt() {
    var device = Device()
    #expect(device.send(.cbor, [4]) == [.start([4])])
    #expect(device.wait(99) == [])
    #expect(device.wait(1) + device.wait(100) == reply(.keepAlive, [2]) + reply(.keepAlive, [2]))
    #expect(device.send(.cancel, on: 2) + device.send(.cancel, from: 7) + device.link.lose(7) == [])
    #expect(device.send(.cbor, [4], from: 7) == reply(.error, [0x06], to: 7))
    #expect(
        device.send(.initialize, nonce, on: .max) == reply(.initialize, nonce + [0, 0, 0, 3, 2, 0, 0, 0, 12], on: .max))
    #expect(device.send(.cancel) == [.stop])
    #expect(device.link.finish(with: [0x2D]) == reply(.cbor, [0x2D]))
    #expect(device.send(.cancel) + device.wait(100) == [])
}

@Test func anAbandonedRequestsAnswerNeverGoesToTheNextRequest() {
    var device = Device()
    _ = device.send(.cbor, [1])
    #expect(device.link.lose(0) == [.stop])
    #expect(device.send(.cbor, [2]) == [])
    #expect(device.send(.cancel) == reply(.cbor, [0x2D]))
    #expect(device.send(.cbor, [3]) == [])
    #expect(device.link.finish(with: [1]) == [.start([3])])
    #expect(device.send(.initialize, nonce) == [.stop] + reply(.initialize, nonce + [0, 0, 0, 1, 2, 0, 0, 0, 12]))
    #expect(device.link.finish(with: [3]) == [])
}
