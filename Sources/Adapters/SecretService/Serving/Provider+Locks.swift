import DBus
import KeystoreAPI
import KeystoreClient

/// What clients believe of the lock. Their libraries keep the property `Locked` until a signal changes it.
struct LockNews {
    struct Told {
        let interface: String
        let accessibility: Accessibility
        var isLocked: Bool
    }

    /// By path. An item is here once someone has read the property, so that an unlock need not signal for every item.
    var told: [String: Told] = [:]
    var isWatching: Bool = false
}

/// The keystore's lock, as the API shows it. The daemon enforces it whatever is said here.
extension Provider {
    func isOpen(_ accessibility: Accessibility) throws -> Bool {
        guard accessibility != .always else { return true }
        let state = try userState ?? keyring.stored.call { try $0.userState() }
        userState = state
        return accessibility == .afterFirstUnlock ? state.unlockedSinceStart : !state.locked
    }

    /// Only reading a record tells whether an approval for it still lasts.
    func isLocked(_ target: Target) throws -> Bool {
        guard try isOpen(target.record.policy.accessibility) else { return true }
        guard target.record.policy.authentication != nil else { return false }
        do {
            _ = try keyring.stored.get(target.record.name)
            return false
        } catch {
            guard Self.concernsOneItem(error) else { throw error }
            return true
        }
    }

    func checkUnlocked(_ target: Target) throws { if try isLocked(target) { throw ServiceError.isLocked } }

    func tellWhetherLocked(_ target: Target) throws -> Bool {
        let isLocked = try isLocked(target)
        let interface = if case .item = target { Names.item } else { Names.collection }
        if target.record.policy.authentication == nil {
            // The others must not be left behind if this is the first to show a change.
            if lockNews.told[target.path]?.isLocked == !isLocked { try announceLock() }
            lockNews.told[target.path] = LockNews.Told(
                interface: interface, accessibility: target.record.policy.accessibility, isLocked: isLocked)
        }
        return isLocked
    }

    /// Only what is `whenUnlocked` can be locked, and only together with the whole keystore.
    func lock(_ request: Request) throws -> [BusValue] {
        let paths = try request.paths(0).filter {
            try target(at: ObjectPath($0))?.record.policy.accessibility == .whenUnlocked
        }
        if !paths.isEmpty {
            try keyring.stored.call { try $0.lock() }
            try announceLock()
        }
        return [.paths(paths), .path(ObjectPath.none)]
    }

    /// Signals each property `Locked` that has changed since it was told.
    func announceLock() throws {
        for (path, told) in lockNews.told where try isOpen(told.accessibility) == told.isLocked {
            lockNews.told[path]?.isLocked.toggle()
            try announceChange(at: path, of: told.interface, to: ["Locked": .bool(!told.isLocked)])
            guard told.interface == Names.collection else { continue }
            try bus.emit("CollectionChanged", of: Names.service, at: ObjectPath.root, [.path(path)])
        }
    }

    /// The watch ends with the daemon.
    func watchLock() {
        guard !lockNews.isWatching else { return }
        lockNews.isWatching =
            (try? background.run { [waiting, background] in
                if let watch = try? waiting.watchLockState() {
                    while (try? watch.next()) != nil { background.post { try? $0.noteLock() } }
                }
                return { $0.lockNews.isWatching = false }
            }) != nil
    }

    /// Collections are signalled whether or not anyone has asked about them.
    private func noteLock() throws {
        try announceLock()
        for collection in try keyring.collectionNames().compactMap(keyring.collection(named:))
        where collection.record.policy.authentication == nil {
            _ = try tellWhetherLocked(.collection(collection))
        }
    }
}
