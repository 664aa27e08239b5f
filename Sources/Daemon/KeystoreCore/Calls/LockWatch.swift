/// For a call whose result may be held back: it tells whether a lock has made that result void since.
package final class LockWatch: Sendable {
    private let watched: RankedLock<(user: User, epoch: UInt64)?> = RankedLock(.lockWatch, nil)

    package init() {}

    /// False for a use that no lock ends.
    package var hasLocked: Bool { watched.withLock { $0 }.map { $0.user.snapshot.epoch != $0.epoch } ?? false }

    func watch(_ user: User, since epoch: UInt64) { watched.withLock { $0 = (user, epoch) } }
}
