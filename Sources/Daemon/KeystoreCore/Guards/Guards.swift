import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import PolicyFiles
import SecretMemory

/// Makes, tests and frees guards, for passcodes and PINs alike.
///
/// An NV index has a row in the table `guards` from before it is defined until after it is deleted, so a crash leaks
/// none, and nothing is ever found by scanning a chip that others share.
final class Guards: Sendable {
    enum Outcome: Sendable {
        case opened(SecretBytes)
        case wrong(attemptsLeft: Int)
        case spent
        case lost
    }

    private let store: Store
    private let chip: (any GuardChip)?
    private let settings: Settings
    private let host: Host
    private let costs: Argon2id
    /// Bounds the memory that Argon2 takes, and shares it out by account.
    private let hashing: Turnstile<Owner> = Turnstile(capacity: 2)
    /// Comes before `hashing`, so that an app has one place in its account however many connections it has.
    private let hashingOwners: Turnstile<Owner> = Turnstile()
    /// Changes of passcode take turns with the one spare index, so that none is pushed to a weaker guard by another.
    private let spareIndex: Turnstile<Owner> = Turnstile(capacity: 1)
    /// The slots of the guards that are being made. This lock may be taken under the store's.
    private let making: Guarded<Set<[UInt8]>> = Guarded([])
    /// By salt, the true counts that the store failed to take. Each must be saved before its guard takes another guess.
    private let unsaved: Guarded<[[UInt8]: GuardRecord]> = Guarded([:])

    init(store: Store, chip: (any GuardChip)?, settings: Settings, host: Host, costs: Argon2id) {
        (self.store, self.chip, self.settings, self.host, self.costs) = (store, chip, settings, host, costs)
    }

    /// Makes a guard, and lets `commit` store it with what its strong secret protects. `commit` runs in a transaction
    /// that also frees whatever guard the holder had before. If anything fails, the new guard is freed instead.
    ///
    /// If the TPM counts for `predecessor`, it does so for the new guard too or none is made, unless the administrator
    /// has turned TPM guards off.
    func make<Result>(
        for holder: GuardHolder, after predecessor: GuardHolder?, secret: WeakSecret, limit: Int, requireTPM: Bool,
        _ turn: Turn,
        commit: (Tables, GuardRecord, _ strong: SecretBytes) throws -> Result
    ) throws -> Result {
        func make() throws -> Result {
            try makeAndCommit(
                for: holder, after: predecessor, secret: secret, limit: limit, requireTPM: requireTPM, turn,
                commit: commit)
        }
        return try holder.alias == nil && chip != nil ? spareIndex.pass(as: holder.owner, make) : make()
    }

    private func makeAndCommit<Result>(
        for holder: GuardHolder, after predecessor: GuardHolder?, secret: WeakSecret, limit: Int, requireTPM: Bool,
        _ turn: Turn,
        commit: (Tables, GuardRecord, _ strong: SecretBytes) throws -> Result
    ) throws -> Result {
        // An index that an earlier fault left would count against the budget, and could cost this guard its place.
        collect()
        var announced: [UInt8] = []
        defer {
            making.withLock { _ = $0.remove(announced) }
            collect()
        }
        let salt: [UInt8] = try Random.bytes(16)
        var made: (GuardRecord.Mechanism, SecretBytes)?
        do {
            made = try makeInTPM(for: holder, after: predecessor, secret, salt: salt, limit: limit, turn) { slot in
                announced = slot
                making.withLock { _ = $0.insert(slot) }
            }
        } catch let error as KeystoreError where !requireTPM && error.isLackOfGuard {
            if let predecessor, settings.current.maxTPMGuards > 0,
                try store.read(for: holder.owner, { try $0.hasGuard(predecessor) })
            {
                throw KeystoreError.unsupported(
                    what: "a change that would move the count of wrong guesses out of the TPM. \(error) "
                        + "Delete a key with a PIN, or have an administrator raise MaxTPMGuards= or set it to 0")
            }
            if chip != nil { host.journal.log("The daemon counts the attempts for \(holder.owner). \(error)") }
        }
        let (mechanism, strong): (GuardRecord.Mechanism, SecretBytes) =
            try made ?? makeInDaemon(secret, salt: salt, turn)
        let record: GuardRecord = GuardRecord(salt: salt, mechanism: mechanism, limit: limit)
        return try store.write(for: holder.owner) { tables in
            try tables.releaseGuard(of: holder)
            if let slot = record.slot { try tables.keepGuard(slot) }
            return try commit(tables, record, strong)
        }
    }

    /// Tests one guess. The caller lets one thread at a time in for each guard, with its latest record, and `save`
    /// stores a changed one durably.
    ///
    /// A TPM counts by itself, so its guard takes a right guess without a write, unless `countingFirst`.
    func test(
        _ guess: WeakSecret, against stored: GuardRecord, countingFirst: Bool = false, _ turn: Turn,
        save: (GuardRecord) throws -> Void
    ) throws -> Outcome {
        func settle(_ record: GuardRecord) throws {
            unsaved.withLock { $0[record.salt] = record }
            try save(record)
            unsaved.withLock { $0[record.salt] = nil }
        }
        let owed: GuardRecord? = unsaved.withLock { $0[stored.salt] }
        try owed.map(settle)
        let record: GuardRecord = owed ?? stored
        guard record.attemptsLeft > 0 else { return .spent }
        if let seconds = retrySeconds(of: record) { throw KeystoreError.throttled(retrySeconds: seconds) }
        var failed: GuardRecord = record.with(failures: record.failures + 1, at: host.time)
        switch record.mechanism {
        case .daemon(let costs, let check):
            let strong: SecretBytes = try derive(guess, salt: record.salt, costs, turn)
            // The guess is counted before it is tested, so that a full disk or a kill at the right moment gains nothing.
            try save(failed)
            guard try checkValue(of: strong).equalsInConstantTime(check) else {
                return .wrong(attemptsLeft: failed.attemptsLeft)
            }
            try settle(record.with(failures: 0, at: host.time))
            return .opened(strong)
        case .tpm(let slot, let sealed):
            let authorization: SecretBytes = try authorization(guess, salt: record.salt)
            if countingFirst { try save(failed) }
            switch try chip?.openGuard(slot: slot, sealed: sealed, authorization: authorization, turn) ?? .lost {
            case .opened(let strong):
                if countingFirst || record.failures > 0 { try settle(record.with(failures: 0, at: host.time)) }
                return .opened(strong)
            case .wrong(let failures):
                failed = record.with(failures: failures ?? failed.failures, at: host.time)
                try settle(failed)
                return .wrong(attemptsLeft: failed.attemptsLeft)
            case .spent: return .spent
            case .lost: return .lost
            }
        }
    }

    func retrySeconds(of record: GuardRecord) -> Int? {
        record.retrySeconds(delays: settings.current.retryDelays, at: host.time)
    }

    /// Deletes the indices that nothing needs. What fails now stays on record for the next time.
    func collect() {
        guard let chip else { return }
        // Only in a write is all that the store says sure to be durable, and a deleted index cannot be brought back.
        let released: [[UInt8]]? = try? store.write(for: .user(0)) { tables in
            try tables.releaseUnfinishedGuards(except: making.withLock { $0 })
            return try tables.guardSlots(onlyReleased: true)
        }
        for slot in released ?? [] {
            do {
                try chip.destroyGuard(slot: slot)
                try store.write(for: .user(0)) { try $0.forgetGuard(slot) }
            } catch {
                host.journal.log("An NV index could not be freed yet. \(KeystoreError(error).problem)")
            }
        }
    }

    private func makeInTPM(
        for holder: GuardHolder, after predecessor: GuardHolder?, _ secret: WeakSecret, salt: [UInt8], limit: Int,
        _ turn: Turn,
        announced: ([UInt8]) -> Void
    ) throws -> (GuardRecord.Mechanism, SecretBytes) {
        guard let chip else { throw KeystoreError.unsupported(what: "a TPM guard on a store without a TPM") }
        let strong: SecretBytes = try Random.secret(32)
        let made: (slot: [UInt8], sealed: [UInt8])? = try chip.makeGuard(
            of: strong, authorization: authorization(secret, salt: salt), limit: limit, turn
        ) { slot in
            announced(slot)
            try store.write(for: holder.owner) {
                try $0.reserveGuard(slot, for: holder, after: predecessor, budget: settings.current.maxTPMGuards)
            }
        }
        guard let made else {
            throw KeystoreError.unsupported(
                what: "a guard in this TPM, whose NV memory is full, closed by an owner password, or cannot count PINs")
        }
        return (.tpm(slot: made.slot, sealed: made.sealed), strong)
    }

    private func makeInDaemon(_ secret: WeakSecret, salt: [UInt8], _ turn: Turn) throws -> (
        GuardRecord.Mechanism, SecretBytes
    ) {
        let strong: SecretBytes = try derive(secret, salt: salt, costs, turn)
        return (.daemon(costs, check: try checkValue(of: strong)), strong)
    }

    /// Both mechanisms start from this, so neither takes a guess from someone without the device key.
    private func authorization(_ secret: WeakSecret, salt: [UInt8]) throws -> SecretBytes {
        try store.deviceKey.bind(SecretBytes(joining: salt, secret.bytes), as: "guard")
    }

    private func derive(_ secret: WeakSecret, salt: [UInt8], _ costs: Argon2id, _ turn: Turn) throws -> SecretBytes {
        try hashingOwners.pass(as: turn.owner) {
            try hashing.pass(as: turn.owner.account) {
                guard turn.isWanted() else { throw KeystoreError.cancelled }
                return try costs.derive(from: authorization(secret, salt: salt), salt: salt)
            }
        }
    }

    private func checkValue(of strong: SecretBytes) throws -> [UInt8] {
        try store.deviceKey.bind(strong, as: "guard-check").withBytes { Array($0) }
    }
}

extension KeystoreError {
    /// No TPM guard is to be had, as opposed to a TPM that fails.
    fileprivate var isLackOfGuard: Bool {
        switch self {
        case .unsupported, .limitExceeded: true
        default: false
        }
    }
}
