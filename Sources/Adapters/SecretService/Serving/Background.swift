import KeystorePOSIX

/// Work on other threads, whose results the provider takes up on its own.
final class Background: Sendable {
    typealias Result = @Sendable (Provider) throws -> Void

    private let wakeup: Wakeup
    private let results: Guarded<[Result]> = Guarded([])

    init() throws { wakeup = try Wakeup() }

    /// It can be read while there may be results.
    var ready: Descriptor { wakeup.descriptor }

    func run(_ work: @escaping @Sendable () -> Result) throws { try Threads.spawn { self.post(work()) } }

    func post(_ result: @escaping Result) {
        results.withLock { $0.append(result) }
        wakeup.raise()
    }

    func takeResults() -> [Result] {
        wakeup.lower()
        return results.withLock { results in
            defer { results = [] }
            return results
        }
    }
}
