import KeystorePOSIX

/// The authenticator's side of CTAPHID. It does no I/O and reads no clock: each call returns what is to be done.
///
/// One transaction runs at a time. It is received, then awaits its answer, and ends with the reply. A client may abandon
/// it, by leaving or by INIT. The work that was started for it is then stopped, and its answer is dropped. The next
/// transaction may begin at once, but its work starts only when that answer has come.
struct HIDLink {
    /// A connection. All programs that open the kernel's device are one peer.
    typealias Peer = Int

    enum Effect: Equatable {
        case send(HIDMessage, to: Peer)
        /// Work out the answer to a CTAP request, and give it to `finish`.
        case start([UInt8])
        /// Cut that work short. It still owes an answer.
        case stop
    }

    private struct Address: Equatable {
        let peer: Peer
        let channel: UInt32

        func send(_ command: HIDMessage.Command, _ payload: [UInt8]) -> [Effect] {
            [.send(HIDMessage(channel: channel, command: command, payload: payload), to: peer)]
        }

        func refuse(_ status: CTAPStatus) -> [Effect] { send(.error, [status.rawValue]) }
    }

    private enum Stage {
        case receiving(HIDMessage, size: Int, next: Int)
        case queued([UInt8])
        case started
    }

    private struct Transaction {
        let address: Address
        var stage: Stage
        /// When a half-sent message is dropped, or the next keep-alive is due.
        var deadline: Duration
    }

    private static let receivingTime: Duration = .seconds(1)
    private static let keepAliveInterval: Duration = .milliseconds(100)
    private static let broadcast: UInt32 = .max
    /// CTAPHID 2, the device's version, and the capabilities "CBOR" and "no U2F".
    private static let identity: [UInt8] = [2, 0, 0, 0, 0x04 | 0x08]
    private static let awaitingUser: UInt8 = 2

    private var transaction: Transaction?
    private var isWorking: Bool = false
    private var channelsGiven: Int = 0

    /// When `tick` next has something to do.
    var deadline: Duration? { transaction?.deadline }

    mutating func receive(_ packet: [UInt8], from peer: Peer, at now: Duration) -> [Effect] {
        guard let report = HIDReport(packet) else { return [] }
        let address = Address(peer: peer, channel: report.channel)
        let stage = transaction?.address == address ? transaction?.stage : nil
        switch (report.part, stage) {
        case (.later(let number), .receiving(let message, let size, let next)):
            guard number == next else { return abandon() + address.refuse(.invalidSequence) }
            return add(report.data, to: message, size: size, next: next + 1, from: address, at: now)
        case (.later, _), (.first(.cancel, _), nil): return []
        case (.first(.cancel, _), .receiving): return abandon()
        case (.first(.cancel, _), .queued): return abandon() + address.send(.cbor, [CTAPStatus.cancelled.rawValue])
        case (.first(.cancel, _), .started): return [.stop]
        case (.first(.initialize, let size), _):
            return (stage == nil ? [] : abandon()) + initialize(address, nonce: report.data.prefix(size))
        case (.first, .receiving): return abandon() + address.refuse(.invalidSequence)
        case (.first(let command, let size), _):
            guard isGiven(address.channel) else { return address.refuse(.invalidChannel) }
            guard transaction == nil else { return address.refuse(.channelBusy) }
            guard let command, [.ping, .cbor].contains(command) else { return address.refuse(.invalidCommand) }
            guard size <= HIDMessage.maxSize, size > 0 || command == .ping else {
                return address.refuse(.invalidLength)
            }
            let message = HIDMessage(channel: address.channel, command: command, payload: [])
            return add(report.data, to: message, size: size, next: 0, from: address, at: now)
        }
    }

    /// Takes the answer that `Effect.start` asked for.
    mutating func finish(with answer: [UInt8]) -> [Effect] {
        isWorking = false
        guard let transaction, case .started = transaction.stage else { return startIfAble() }
        self.transaction = nil
        return transaction.address.send(.cbor, answer)
    }

    mutating func lose(_ peer: Peer) -> [Effect] { transaction?.address.peer == peer ? abandon() : [] }

    mutating func tick(at now: Duration) -> [Effect] {
        guard let transaction, transaction.deadline <= now else { return [] }
        if case .receiving = transaction.stage { return abandon() + transaction.address.refuse(.timeout) }
        self.transaction?.deadline = now + Self.keepAliveInterval
        return transaction.address.send(.keepAlive, [Self.awaitingUser])
    }

    private func isGiven(_ channel: UInt32) -> Bool {
        channel != 0 && channel != Self.broadcast && channel <= channelsGiven
    }

    /// A channel is given even while another is busy, so that opening the device never fails.
    private mutating func initialize(_ address: Address, nonce: ArraySlice<UInt8>) -> [Effect] {
        guard address.channel == Self.broadcast || isGiven(address.channel) else {
            return address.refuse(.invalidChannel)
        }
        guard nonce.count == 8 else { return address.refuse(.invalidLength) }
        var channel = address.channel
        if channel == Self.broadcast {
            channel = UInt32(channelsGiven % Int(Self.broadcast - 1)) + 1
            channelsGiven += 1
        }
        return address.send(.initialize, nonce + channel.bigEndianBytes + Self.identity)
    }

    private mutating func add(
        _ data: ArraySlice<UInt8>, to start: HIDMessage, size: Int, next: Int, from address: Address, at now: Duration
    ) -> [Effect] {
        var message = start
        message.payload += data.prefix(size - message.payload.count)
        guard message.payload.count == size else {
            let deadline = transaction?.deadline ?? now + Self.receivingTime
            transaction = Transaction(
                address: address, stage: .receiving(message, size: size, next: next), deadline: deadline)
            return []
        }
        guard message.command == .cbor else {
            transaction = nil
            return [.send(message, to: address.peer)]
        }
        transaction = Transaction(
            address: address, stage: .queued(message.payload), deadline: now + Self.keepAliveInterval)
        return startIfAble()
    }

    private mutating func startIfAble() -> [Effect] {
        guard !isWorking, case .queued(let request) = transaction?.stage else { return [] }
        isWorking = true
        transaction?.stage = .started
        return [.start(request)]
    }

    private mutating func abandon() -> [Effect] {
        defer { transaction = nil }
        return if case .started = transaction?.stage { [.stop] } else { [] }
    }
}
