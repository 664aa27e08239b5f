import KeystorePOSIX

/// A vault's contents, until it locks: by `lock()`, when it is released, after the idle timeout, when the device locks,
/// when the daemon stops, or when the lease ends. Locking wipes its keys and ends the documents that are being read or
/// added. It never unlocks again.
///
/// Threads may share it, and take turns. Values that it has returned are the caller's to drop.
public final class UnlockedVault: Sendable {
    private struct Keys {
        /// Nil once locked.
        var keyring: Keyring?
        /// On `Clocks.sinceBoot`, which counts sleep.
        var lastUse: Duration = Clocks.sinceBoot
        var lastCheck: Duration = .zero
        var activeUses: Int = 0
    }

    /// How long a transfer goes on without asking the file and the daemon again.
    private static let checkInterval: Duration = .milliseconds(10)

    private let keys: Monitor<Keys>
    private let file: Monitor<VaultFile>
    /// Nil for a recovery key on a machine without a daemon.
    private let factorKeys: FactorKeys?
    private let watch: Watch<Bool>?
    private let idleTimeout: Duration

    init(_ file: VaultFile, _ keyring: Keyring, _ factorKeys: FactorKeys?, idleTimeout: Duration) throws {
        self.file = Monitor(file)
        self.factorKeys = factorKeys
        self.idleTimeout = idleTimeout
        keys = Monitor(Keys(keyring: keyring))
        watch = try factorKeys?.keystore.watchLockState()
        guard try watch?.next() != true else { throw KeystoreError.deviceLocked }
        if let watch {
            try Threads.spawn { [keys] in
                while (try? watch.next()) == false {}
                keys.change { $0.keyring = nil }
            }
        }
        // Every call checks for itself. This wipes the keys when no call comes.
        try Threads.spawn { [keys, weak self] in
            while keys.wait(until: Clocks.monotonic + .seconds(1), for: { $0.keyring == nil ? true : nil }) == nil {
                _ = self?.state
            }
        }
    }

    deinit { lock() }

    /// Whether it is still unlocked, and if not, why. It asks the daemon, and does not count as use.
    public var state: VaultState {
        do {
            try checkUnlocked()
            return .unlocked
        } catch VaultError.stale {
            return .stale
        } catch VaultError.notEnrolled {
            return .unenrolled
        } catch {
            return keys.read { $0.keyring == nil ? .locked : .unlocked }
        }
    }

    /// Wipes the keys, for good. It does not wait for the calls under way.
    public func lock() {
        keys.change { $0.keyring = nil }
        watch?.cancel()
    }

    /// Notes that the app has brought the data up to date with its server. Nothing else does.
    public func markSynchronised() throws {
        try writing { try $0.file.change { $0.synchronised = Clocks.wall } }
    }

    func reading<Value>(_ work: (Index) throws -> Value) throws -> Value {
        try use { file in try file.reading { try withIndex(of: file, work) } }
    }

    /// Fails unless the disk also has room to remove what this adds.
    func writing(_ work: (Index) throws -> Void) throws {
        try use { file in
            try file.writing {
                try withIndex(of: file, work)
                try file.keepReserve()
            }
        }
    }

    /// A transaction that may use that room.
    func removing(_ work: (Index) throws -> Void) throws {
        try use { file in
            defer { file.restoreReserve() }
            try file.writing {
                try withIndex(of: file) {
                    try? file.releaseReserve()
                    try work($0)
                }
            }
            file.emptyTrash()
        }
    }

    func emptyTrash() { file.read { $0.emptyTrash() } }

    /// Throws if the vault has locked. It does not count as use.
    func checkUnlocked() throws { try use { file in _ = try file.reading { try check(file) } } }

    /// The same for each piece of a transfer and each moment of viewing, which do count.
    package func noteProgress() throws {
        let now = Clocks.sinceBoot
        if keys.read({ $0.keyring == nil || now - $0.lastCheck > Self.checkInterval }) { try checkUnlocked() }
        keys.change { $0.lastUse = now }
    }

    /// Runs long work that waits for nobody but the disk. The vault is not idle meanwhile.
    func whileBusy<Value>(_ work: () throws -> Value) throws -> Value {
        keys.change { $0.activeUses += 1 }
        defer {
            keys.change {
                $0.activeUses -= 1
                $0.lastUse = Clocks.sinceBoot
            }
        }
        return try VaultError.translating(work)
    }

    private func use<Value>(_ work: (VaultFile) throws -> Value) throws -> Value {
        try VaultError.translating {
            try file.read {
                try Cancellation.check()
                return try work($0)
            }
        }
    }

    /// Idle time counts from the end of the work, since a large batch can outlast the timeout.
    private func withIndex<Value>(of file: VaultFile, _ work: (Index) throws -> Value) throws -> Value {
        let keyring = try check(file)
        defer { keys.change { $0.lastUse = Clocks.sinceBoot } }
        return try work(Index(file: file, keyring: keyring))
    }

    /// Locks unless everything that the unlock rested on still holds.
    private func check(_ file: VaultFile) throws -> Keyring {
        do {
            guard file.header.stage == .ready else { throw VaultError.notEnrolled }
            guard try factorKeys?.leaseSecondsLeft(of: file) != 0 else { throw VaultError.stale }
            let keys = keys.read { $0 }
            guard let keyring = keys.keyring, keyring.keyID == file.header.keyID,
                keys.activeUses > 0 || Clocks.sinceBoot - keys.lastUse < idleTimeout,
                try factorKeys?.keystore.userState().locked != true
            else { throw VaultError.locked }
            self.keys.change { $0.lastCheck = Clocks.sinceBoot }
            return keyring
        } catch KeystoreError.cancelled {
            // That says nothing about the vault, which other tasks may be using.
            throw CancellationError()
        } catch {
            lock()
            throw error
        }
    }
}
