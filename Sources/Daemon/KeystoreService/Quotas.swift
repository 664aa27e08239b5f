import KeystoreAPI
import KeystoreCore
import KeystorePOSIX

/// Shares out connections, threads and message memory, so that no caller can take what others need.
final class Quotas: Sendable {
    /// How much of one resource is in use: in all, by each account, and by each app.
    private struct Usage {
        private var total: Int = 0
        private var used: [Owner: Int] = [:]

        /// Returns the limit that stands in the way, or nil once `amount` is taken.
        mutating func take(_ amount: Int, for owner: Owner, perAccount: Int, inAll: Int) -> Int? {
            for holder in [owner, owner.account] {
                let share = holder.share(of: perAccount)
                guard used[holder, default: 0] + amount <= share else { return share }
            }
            guard total + amount <= inAll else { return inAll }
            add(amount, for: owner)
            return nil
        }

        mutating func add(_ amount: Int, for owner: Owner) {
            total += amount
            for holder in Set([owner, owner.account]) {
                let sum = used[holder, default: 0] + amount
                used[holder] = sum == 0 ? nil : sum
            }
        }
    }

    private let connections: Guarded<Usage> = Guarded(Usage())
    private let memory: Guarded<Usage> = Guarded(Usage())
    private let helpers: Guarded<Usage> = Guarded(Usage())
    /// With the connection's own thread, they fill the cores.
    private let helpersOfAccount: Int = min(Threads.cores, Limits.callsUnderWay) - 1

    func admit(_ caller: Caller, maxConnections: Int) throws(KeystoreError) {
        let inAll = Limits.allConnections - (caller.isRoot ? 0 : Limits.connectionsKeptForRoot)
        let limit = connections.withLock {
            $0.take(1, for: caller.owner, perAccount: maxConnections, inAll: inAll)
        }
        if let limit { throw .limitExceeded(what: Limits.Passing.connections.rawValue, limit: limit) }
    }

    func dismiss(_ caller: Caller) { connections.withLock { $0.add(-1, for: caller.owner) } }

    /// Whether a connection of this owner may have one more thread.
    func hireHelper(for owner: Owner) -> Bool {
        helpers.withLock {
            $0.take(1, for: owner.account, perAccount: helpersOfAccount, inAll: helpersOfAccount * Limits.shareDivisor)
        } == nil
    }

    func dismissHelper(of owner: Owner) { helpers.withLock { $0.add(-1, for: owner.account) } }

    func reserve(_ bytes: Int, for owner: Owner) throws(KeystoreError) {
        let perAccount = Limits.messageMemory / Limits.shareDivisor
        let inAll = Limits.messageMemory - (owner == .user(0) ? 0 : Limits.messageMemoryKeptForRoot)
        let limit = memory.withLock { $0.take(bytes, for: owner, perAccount: perAccount, inAll: inAll) }
        if let limit { throw .limitExceeded(what: Limits.Passing.messageMemory.rawValue, limit: limit) }
    }

    func release(_ bytes: Int, for owner: Owner) { memory.withLock { $0.add(-bytes, for: owner) } }
}
