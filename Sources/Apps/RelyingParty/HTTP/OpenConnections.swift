import Glibc
import KeystorePOSIX

/// A listener's connections, by socket. It keeps the limits that libmicrohttpd's own fall short of: those count each
/// address of an IPv6 subscriber apart, start their time-out anew at each byte, and cut replies off at a stop.
///
/// A socket leaves the table before it is closed, so a number in it is never another's.
final class OpenConnections: Sendable {
    enum Phase {
        case reading, working, replying
    }

    private struct Entry {
        let subscriber: [UInt8]
        let memory: MemoryClaim? = try? MemoryClaim(uploadBytes)
        var phase: Phase = .reading
        var since: Duration = Clocks.monotonic
    }

    private struct State {
        var entries: [Int32: Entry] = [:]
        var isStopping: Bool = false
    }

    /// A body that is arriving, in a buffer that doubles.
    private static let uploadBytes: Int = 3 * Limits.bodyBytes

    private let perSubscriber: Int
    private let proxies: [AddressRange]
    private let state: Monitor<State> = Monitor(State())

    /// 0 is no limit. `proxies` have none, since all their clients come from one address.
    init(perSubscriber: Int, proxies: [AddressRange] = []) {
        self.perSubscriber = perSubscriber
        self.proxies = proxies
    }

    /// One thread accepts connections, and adds each before it asks about the next.
    func hasRoom(for peer: IPAddress?) -> Bool {
        guard (try? MemoryClaim(Self.uploadBytes)) != nil else { return false }
        let subscriber = peer?.subscriber ?? []
        let isExempt = perSubscriber == 0 || proxies.contains { peer.map($0.contains) == true }
        return state.read { state in
            !state.isStopping
                && (isExempt || state.entries.values.count { $0.subscriber == subscriber } < perSubscriber)
        }
    }

    func add(_ socket: Int32, from peer: IPAddress?) {
        state.change { $0.entries[socket] = Entry(subscriber: peer?.subscriber ?? []) }
    }

    func remove(_ socket: Int32) { state.change { $0.entries[socket] = nil } }

    /// Returns false for work that comes too late to be answered.
    @discardableResult
    func move(_ socket: Int32, to phase: Phase) -> Bool {
        state.change { state in
            guard phase != .working || !state.isStopping else { return false }
            state.entries[socket]?.phase = phase
            state.entries[socket]?.since = Clocks.monotonic
            return true
        }
    }

    func dropSlow() {
        let start = Clocks.monotonic - Limits.requestTime
        state.read { state in
            for (socket, entry) in state.entries where entry.phase != .working && entry.since < start {
                shutdown(socket, Int32(SHUT_RDWR))
            }
        }
    }

    func refuseFurtherWork() { state.change { $0.isStopping = true } }

    func awaitReplies(until deadline: Duration) {
        _ = state.wait(until: deadline) { $0.entries.values.allSatisfy { $0.phase == .reading } ? true : nil }
    }
}
