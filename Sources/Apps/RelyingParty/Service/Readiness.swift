import KeystorePOSIX

/// Whether a sign-in could begin now. A full or read-only database still answers questions, so this writes to it.
final class Readiness: Sendable {
    /// Anyone may ask, and each write is synced. Probes beyond this get the outcome of the last write.
    private static let writesPerMinute: Int = 120

    private let writes: RateLimiter = RateLimiter()
    private let lastFailure: Guarded<(any Error)?> = Guarded(nil)

    func check(_ store: Store) throws {
        guard (try? writes.admit(nil, perMinute: Self.writesPerMinute)) != nil else {
            if let failure = lastFailure.withLock({ $0 }) { throw failure }
            _ = try store.use { try $0.meta("version") }
            return
        }
        do {
            try store.transaction { try $0.delete($0.openFlow(.login, for: nil, lasting: 0)) }
            lastFailure.withLock { $0 = nil }
        } catch {
            lastFailure.withLock { $0 = error }
            throw error
        }
    }
}
