import KeystoreAPI
import KeystoreCore
import KeystorePOSIX
import KeystoreVarlink
import SecretMemory

/// Makes the signatures that wait on one connection side by side, and sends their replies in order.
///
/// The connection's thread reads, writes and signs. Helpers only sign, and end when there is nothing left for them.
/// Any other call, and a signature that cannot be made at once, is a barrier: the calls behind it run once it has
/// ended. So each call sees what the calls before it have changed.
final class Pipeline: Sendable {
    /// Its properties are guarded by `state`.
    private final class Entry: @unchecked Sendable {
        let message: SecretBytes
        let work: @Sendable (LockWatch) -> SecretBytes?
        let lockWatch: LockWatch = LockWatch()
        var reply: SecretBytes?

        init(_ message: SecretBytes, work: @escaping @Sendable (LockWatch) -> SecretBytes?) {
            self.message = message
            self.work = work
        }
    }

    private struct State {
        /// The calls whose replies have not been sent, oldest first.
        var entries: [Entry] = []
        /// How many of them a thread has taken up, and how many of those it is still working on.
        var started: Int = 0
        var running: Int = 0
        /// One of them must wait for its turn, so no more are taken up.
        var isBlocked: Bool = false
        var helpers: Int = 0

        mutating func start() -> Entry? {
            guard started < entries.count, !isBlocked else { return nil }
            started += 1
            running += 1
            return entries[started - 1]
        }

        /// Replies go out in quarters, which spares the client wake-ups and lets it refill before the rest are done.
        /// One that a lock has overtaken meanwhile becomes a barrier.
        mutating func takeReplies() -> [SecretBytes]? {
            let made = entries.prefix { $0.reply != nil }
            guard made.count * 4 >= entries.count || isBlocked else { return nil }
            let ready = made.firstIndex { $0.lockWatch.hasLocked } ?? made.count
            if ready < made.count { isBlocked = true }
            guard ready > 0 else { return nil }
            defer { entries.removeFirst(ready) }
            started -= ready
            return entries.prefix(ready).compactMap(\.reply)
        }
    }

    private enum Step {
        case send([SecretBytes])
        case run(Entry)
        case stop
    }

    /// How long a helper waits for more work.
    private static let linger: Duration = .milliseconds(20)

    private let peer: any Peer
    private let owner: Owner
    private let router: Router
    private let quotas: Quotas
    private let state: Monitor<State> = Monitor(State())

    init(with peer: any Peer, chargedTo owner: Owner, router: Router, quotas: Quotas) {
        self.peer = peer
        self.owner = owner
        self.router = router
        self.quotas = quotas
    }

    /// Answers the one call in `unanswered`, and those that arrive meanwhile, up to a barrier. It leaves there the calls
    /// that it has read and not answered.
    func serve(_ unanswered: inout [SecretBytes], on stream: MessageStream) throws(SystemError) {
        unanswered = unanswered.compactMap(enter)
        defer { _ = abandon() }
        while true {
            while unanswered.isEmpty, let message = state.read(Self.room).flatMap(stream.receiveWithoutWaiting) {
                if let barrier = enter(message) { unanswered = [barrier] }
            }
            summonHelper()
            switch state.wait(for: Self.nextStep) {
            case .send(let replies): try stream.send(frame: MessageStream.join(replies))
            case .run(let entry): run(entry)
            case .stop: return unanswered.insert(contentsOf: abandon(), at: 0)
            }
        }
    }

    /// The size that one more call may have.
    private static func room(in state: State) -> Int? {
        guard state.entries.count < Limits.callsUnderWay, !state.isBlocked else { return nil }
        return state.entries.reduce(Limits.smallMessage) { $0 - $1.message.count }
    }

    private static func nextStep(in state: inout State) -> Step? {
        if let replies = state.takeReplies() { return .send(replies) }
        if let entry = state.start() { return .run(entry) }
        return state.running == 0 ? .stop : nil
    }

    /// Gives the message back if it is a barrier.
    private func enter(_ message: SecretBytes) -> SecretBytes? {
        guard let call = try? VarlinkCall(parsing: message), let work = router.workAhead(on: call) else {
            return message
        }
        let entry = Entry(message) { [peer] lockWatch in
            do {
                return try work(Call(aheadFrom: peer.caller(), watchedBy: lockWatch)).map {
                    MessageStream.frame(VarlinkReply($0))
                }
            } catch {
                return MessageStream.frame(VarlinkReply(error))
            }
        }
        state.change { $0.entries.append(entry) }
        return nil
    }

    private func run(_ entry: Entry) {
        let reply = entry.work(entry.lockWatch)
        Threads.wipeStack()
        state.change { state in
            entry.reply = reply
            state.running -= 1
            if reply == nil { state.isBlocked = true }
        }
    }

    /// Returns the calls that are left. A reply that was made behind a barrier is dropped, since the user may lock
    /// while the barrier waits.
    private func abandon() -> [SecretBytes] {
        state.wait { state in
            state.isBlocked = state.running > 0
            guard state.running == 0 else { return nil }
            defer { state = State(helpers: state.helpers) }
            return state.entries.map(\.message)
        }
    }

    /// If there can be none, the connection's thread does all the work.
    private func summonHelper() {
        guard state.read({ $0.entries.count - $0.started > $0.helpers + 1 }), quotas.hireHelper(for: owner) else {
            return
        }
        state.change { $0.helpers += 1 }
        let dismiss: @Sendable () -> Void = { [self] in
            state.change { $0.helpers -= 1 }
            quotas.dismissHelper(of: owner)
        }
        do {
            let memory = try MemoryClaim(Threads.stackSize)
            try Threads.spawn { [self] in
                while let entry = state.wait(until: Clocks.monotonic + Self.linger, for: { $0.start() }) { run(entry) }
                memory.release()
                dismiss()
            }
        } catch {
            dismiss()
        }
    }
}
