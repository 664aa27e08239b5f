import KeystoreAPI
import KeystorePOSIX

/// News for one watcher, whose thread polls `ready` beside its socket.
package final class Subscription<Element: Sendable>: Sendable {
    private let wakeup: Wakeup
    private let state: RankedLock<(waiting: [Element], isClosed: Bool)> = RankedLock(.subscription, ([], false))

    init() throws(SystemError) { wakeup = try Wakeup() }

    /// Can be read when `take` has something to say.
    package var ready: Descriptor { wakeup.descriptor }

    /// What has happened since the last call. It fails once the store has closed and all is told.
    package func take() throws(KeystoreError) -> [Element] {
        try state.withLock { state throws(KeystoreError) in
            guard !state.isClosed || !state.waiting.isEmpty else { throw Problem.closed }
            if !state.isClosed { wakeup.lower() }
            defer { state.waiting = [] }
            return state.waiting
        }
    }

    func send(_ element: Element) {
        state.withLock { $0.waiting.append(element) }
        wakeup.raise()
    }

    /// Drops `element` if the watcher has yet to take one that says the same.
    func send(_ element: Element, unlessLike isAlike: (Element) -> Bool) {
        state.withLock { if !$0.waiting.contains(where: isAlike) { $0.waiting.append(element) } }
        wakeup.raise()
    }

    func close() {
        state.withLock { $0.isClosed = true }
        wakeup.raise()
    }
}
