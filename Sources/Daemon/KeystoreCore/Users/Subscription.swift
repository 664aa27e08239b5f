import KeystoreAPI
import KeystorePOSIX

/// News for one watcher, whose thread polls `ready` beside its socket.
package final class Subscription<Element: Sendable>: Sendable {
    private let wakeup: Wakeup
    private let state: RankedLock<(waiting: [Element], end: KeystoreError?)> = RankedLock(.subscription, ([], nil))

    init() throws(SystemError) { wakeup = try Wakeup() }

    /// Can be read when `take` has something to say.
    package var ready: Descriptor { wakeup.descriptor }

    var backlog: Int { state.withLock { $0.waiting.count } }

    /// What has happened since the last call. It fails once the subscription is closed and all is told.
    package func take() throws(KeystoreError) -> [Element] {
        try state.withLock { state throws(KeystoreError) in
            if let end = state.end, state.waiting.isEmpty { throw end }
            if state.end == nil { wakeup.lower() }
            defer { state.waiting = [] }
            return state.waiting
        }
    }

    func send(_ element: Element) {
        state.withLock { if $0.end == nil { $0.waiting.append(element) } }
        wakeup.raise()
    }

    /// Drops `element` if the watcher has yet to take one that says the same.
    func send(_ element: Element, unlessLike isAlike: (Element) -> Bool) {
        state.withLock { if !$0.waiting.contains(where: isAlike) { $0.waiting.append(element) } }
        wakeup.raise()
    }

    func close(with error: KeystoreError = Problem.closed) {
        state.withLock { $0.end = $0.end ?? error }
        wakeup.raise()
    }
}
