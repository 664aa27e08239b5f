import KeystoreCryptography
import KeystorePOSIX

/// Bounds how many passwords are hashed at one time, and with that the memory. Addresses take turns, so one with many
/// attempts waiting holds another up by one attempt.
final class HashingTurns: Sendable {
    /// Who waits, and who is next.
    struct Queue {
        /// Each address with its tickets, oldest first. The next address to be served is the first.
        private var lines: [(subscriber: [UInt8]?, tickets: [Int])] = []

        func count(of subscriber: [UInt8]?) -> Int { lines.first { $0.subscriber == subscriber }?.tickets.count ?? 0 }

        mutating func add(_ ticket: Int, of subscriber: [UInt8]?) {
            if let index = lines.firstIndex(where: { $0.subscriber == subscriber }) {
                lines[index].tickets.append(ticket)
            } else {
                lines.append((subscriber, [ticket]))
            }
        }

        mutating func remove(_ ticket: Int) {
            for index in lines.indices { lines[index].tickets.removeAll { $0 == ticket } }
            lines.removeAll { $0.tickets.isEmpty }
        }

        mutating func next() -> Int? {
            guard !lines.isEmpty else { return nil }
            var line = lines.removeFirst()
            let ticket = line.tickets.removeFirst()
            if !line.tickets.isEmpty { lines.append(line) }
            return ticket
        }
    }

    private struct State {
        var queue: Queue = Queue()
        var running: Set<Int> = []
        var lastTicket: Int = 0
        var peak: Int = 0

        mutating func admit(upTo limit: Int) {
            while running.count < limit, let ticket = queue.next() { running.insert(ticket) }
            peak = max(peak, running.count)
        }
    }

    private let state: Monitor<State> = Monitor(State())

    var peak: Int { state.read(\.peak) }

    /// With no `subscriber`, the turn is the administrator's.
    func take<Result>(for subscriber: [UInt8]?, within limits: Limits, _ work: () throws -> Result) throws -> Result {
        let ticket = try state.change { state in
            // Behind a proxy, nothing else keeps one address from holding every connection while it waits.
            let most = subscriber == nil ? 0 : limits.connectionsPerAddress
            guard most == 0 || state.queue.count(of: subscriber) < most else {
                throw APIError(429, "This address has too many sign-ins waiting. Try again.", retryAfter: 5)
            }
            state.lastTicket += 1
            state.queue.add(state.lastTicket, of: subscriber)
            state.admit(upTo: limits.passwordHashes)
            return state.lastTicket
        }
        defer {
            state.change { state in
                if state.running.remove(ticket) == nil { state.queue.remove(ticket) }
                state.admit(upTo: limits.passwordHashes)
            }
        }
        let turn = state.wait(until: Clocks.monotonic + Limits.timeout) { $0.running.contains(ticket) ? true : nil }
        guard turn != nil else { throw APIError.busy }
        let memory = try MemoryClaim(Int(Argon2id.standard.memoryKiB) << 10)
        defer { memory.release() }
        return try work()
    }
}
