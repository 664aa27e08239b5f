import KeystoreCore

/// What is known of the logins on seats and remote desktops, and what a change in them means for their users.
///
/// Of a user's several logins, the latest change counts: a text console never says that it has been unlocked, so
/// waiting for all of them would keep the user locked for good.
struct Seats {
    private let observer: any SeatObserver
    /// By object path.
    private var logins: [String: Login] = [:]
    /// The logins whose latest signal or hint said locked. Some lockers obey the signal and set no hint.
    private var locked: Set<String> = []
    /// logind does not save LockedHint, so after a restart it shows every session as unlocked.
    var mayHaveLostHints: Bool = false
    private var isFirstReading: Bool = true

    init(reportingTo observer: any SeatObserver) { self.observer = observer }

    func knows(_ path: String) -> Bool { logins[path] != nil }

    /// A Lock or Unlock signal. It counts each time, since the user may have locked or unlocked by hand in between.
    mutating func setLocked(_ isLocked: Bool, at path: String) {
        guard let login = logins[path] else { return }
        if isLocked { locked.insert(path) } else { locked.remove(path) }
        observer.note(isLocked ? .screenLocked : .screenUnlocked, of: login.uid)
    }

    mutating func setHint(_ hint: Bool, at path: String) {
        guard logins[path]?.lockedHint == !hint else { return }
        logins[path]?.lockedHint = hint
        setLocked(hint, at: path)
    }

    /// Takes in the present logins, and reports only how they differ from those known.
    mutating func update(to present: [String: Login]) {
        let known = exchange(&logins, with: present)
        let kept = Set(present.keys.filter { known[$0]?.uid == present[$0]?.uid })
        let trustsClearedHints = !exchange(&mayHaveLostHints, with: false)
        let unlocked: SeatEvent = exchange(&isFirstReading, with: false) ? .screenFound : .screenUnlocked
        let changed = present.filter {
            !kept.contains($0) || known[$0]?.lockedHint != $1.lockedHint && ($1.lockedHint || trustsClearedHints)
        }
        locked = locked.intersection(kept).subtracting(changed.keys).union(changed.filter(\.value.lockedHint).keys)

        for uid in Set(known.filter { !kept.contains($0.key) }.values.map(\.uid)) {
            let remaining = kept.filter { present[$0]?.uid == uid }
            if remaining.isEmpty {
                observer.note(.loggedOut, of: uid)
            } else if remaining.isSubset(of: locked) {
                observer.note(.screenLocked, of: uid)
            }
        }
        for (uid, news) in Dictionary(grouping: changed.values, by: \.uid) {
            // The order of these changes is unknown. A lock always counts, and only the foreground outweighs it.
            let hasLocked = news.contains(where: \.lockedHint)
            if hasLocked { observer.note(.screenLocked, of: uid) }
            if !hasLocked || news.contains(where: { $0.isActive && !$0.lockedHint }) {
                observer.note(hasLocked ? .screenUnlocked : unlocked, of: uid)
            }
        }
    }
}
