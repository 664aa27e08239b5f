import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import KeystorePolicyFiles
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

    private let store: OpenStore
    private let chip: (any GuardChip)?
    private let settings: Settings
    private let time: any TimeSource
    private let journal: any Journal
    private let costs: Argon2id
    private let guesses: FairLock<GuardHolder> = FairLock(.guesses)
    /// Changes of passcode take turns with the one spare index, so that none is pushed to a weaker guard by another.
    private let spareIndex: FairLock<Owner> = FairLock(.spareIndex, capacity: 1)
    /// Gives an app one place in its account's turn at `hashing`, however many connections it has.
    private let hashingQueue: FairLock<Owner> = FairLock(.hashingQueue)
    /// Bounds the memory that Argon2 takes, and shares it out by account.
    private let hashing: FairLock<Owner> = FairLock(.hashing, capacity: 2)
    /// The slots of the guards that are being made.
    private let making: RankedLock<Set<[UInt8]>> = RankedLock(.newGuards, [])
    /// By salt, the true counts that the store failed to take. Each must be saved before its guard takes another guess.
    private let unsaved: RankedLock<[[UInt8]: GuardRecord]> = RankedLock(.unsavedCounts, [:])

    init(
        store: OpenStore, chip: (any GuardChip)?, settings: Settings, time: any TimeSource, journal: any Journal,
        costs: Argon2id
    ) {
        self.store = store
        self.chip = chip
        self.settings = settings
        self.time = time
        self.journal = journal
        self.costs = costs
    }

    /// Lets one thread at a time guess at a passcode or a PIN, or change it, so that parallel guesses gain nothing.
    func exclusively<Result>(_ holder: GuardHolder, _ body: () throws -> Result) throws -> Result {
        try guesses.withLock(for: holder, body)
    }

    /// Makes a guard, and lets `commit` store it with what its strong secret protects. `commit` runs in a transaction
    /// that also frees whatever guard the holder had before. If anything fails, the new guard is freed instead.
    ///
    /// `predecessor` may hold the guard whose place this one takes.
    func make<Result>(
        for holder: GuardHolder, after predecessor: GuardHolder?, secret: WeakSecret, limit: Int, requireTPM: Bool,
        _ requester: Requester,
        commit: (Tables, GuardRecord, _ strong: SecretBytes) throws -> Result
    ) throws -> Result {
        func make() throws -> Result {
            try withReservation(for: holder, after: predecessor) { reserve in
                let salt = try Random.bytes(16)
                let inTPM = try makeInTPM(
                    for: holder, after: predecessor, secret, salt: salt, limit: limit, isRequired: requireTPM,
                    requester, reserve: reserve)
                let (mechanism, strong) = try inTPM ?? makeInDaemon(secret, salt: salt, requester)
                let record = GuardRecord(salt: salt, mechanism: mechanism, limit: limit)
                return try store.write(for: holder.owner) { tables in
                    try tables.releaseGuard(of: holder)
                    if let slot = record.slot { try tables.keepGuard(slot) }
                    return try commit(tables, record, strong)
                }
            }
        }
        return try holder.isPasscode && chip != nil ? spareIndex.withLock(for: holder.owner, make) : make()
    }

    /// Has the chip show that its guards work, on an index that counts as one of the requester's PINs meanwhile.
    func tryChip(_ requester: Requester) throws {
        do {
            try withReservation(for: GuardHolder(owner: requester.owner, record: .random()), after: nil) {
                try tpm().tryGuard(requester, announce: $0)
            }
        } catch KeystoreError.limitExceeded {
            throw KeystoreError.unsupported(what: "trying a guard while MaxTPMGuards= leaves no index for it")
        }
    }

    /// `body` gets a function that reserves an index. Unless it keeps that index, the index is freed afterwards.
    private func withReservation<Result>(
        for holder: GuardHolder, after predecessor: GuardHolder?,
        _ body: (_ reserve: ([UInt8]) throws -> Void) throws -> Result
    ) throws -> Result {
        // An index that an earlier fault left would count against the budget, and could cost this guard its place.
        collect()
        var reserved: [UInt8] = []
        defer {
            making.withLock { _ = $0.remove(reserved) }
            collect()
        }
        return try body { slot in
            reserved = slot
            making.withLock { _ = $0.insert(slot) }
            try store.write(for: holder.owner) {
                try $0.reserveGuard(slot, for: holder, after: predecessor, budget: settings.current.maxTPMGuards)
            }
        }
    }

    /// Tests one guess. Call it inside `exclusively`, with the guard's latest record. `save` stores a changed one durably.
    ///
    /// A TPM counts by itself, so its guard takes a right guess without a write, unless `countingFirst`.
    func test(
        _ guess: WeakSecret, against stored: GuardRecord, countingFirst: Bool = false, _ requester: Requester,
        save: (GuardRecord) throws -> Void
    ) throws -> Outcome {
        func settle(_ record: GuardRecord) throws {
            unsaved.withLock { $0[record.salt] = record }
            try save(record)
            unsaved.withLock { $0[record.salt] = nil }
        }
        let owed = unsaved.withLock { $0[stored.salt] }
        try owed.map(settle)
        let record = owed ?? stored
        guard try Gate.mayGuess(against: record, retrySeconds: retrySeconds(of: record)) else { return .spent }
        var failed = record.with(failures: record.failures + 1, at: time)
        switch record.mechanism {
        case .daemon(let costs, let check):
            let strong = try derive(guess, salt: record.salt, costs, requester)
            // The guess is counted before it is tested, so that a full disk or a kill at the right moment gains nothing.
            try save(failed)
            guard try checkValue(of: strong).equalsInConstantTime(check) else {
                return .wrong(attemptsLeft: failed.attemptsLeft)
            }
            try settle(record.with(failures: 0, at: time))
            return .opened(strong)
        case .tpm(let slot, let sealed):
            if let obstacle = chip?.obstacleToOpeningGuards {
                throw KeystoreError.backendUnavailable(reason: Problem.deadGuards(since: obstacle))
            }
            let authorization = try authorization(guess, salt: record.salt)
            if countingFirst { try save(failed) }
            switch try chip?.openGuard(slot: slot, sealed: sealed, authorization: authorization, requester) ?? .lost {
            case .opened(let strong):
                if countingFirst || record.failures > 0 { try settle(record.with(failures: 0, at: time)) }
                return .opened(strong)
            case .wrong(let failures):
                failed = record.with(failures: failures ?? failed.failures, at: time)
                try settle(failed)
                return .wrong(attemptsLeft: failed.attemptsLeft)
            case .spent: return .spent
            case .lost: return .lost
            }
        }
    }

    /// The words for `Status.problem`, if the owner has guards in a chip that cannot open them.
    func problem(for owner: Owner) -> String? {
        guard let obstacle = chip?.obstacleToOpeningGuards,
            (try? store.read(for: owner) { try $0.hasGuards(of: owner) }) == true
        else { return nil }
        return Problem.deadGuards(since: obstacle)
    }

    func retrySeconds(of record: GuardRecord) -> Int? {
        record.retrySeconds(delays: settings.current.retryDelays, at: time)
    }

    /// Whether the guard's NV index has left the TPM.
    func isLost(_ record: GuardRecord, _ requester: Requester) throws -> Bool {
        try record.slot.map { try chip?.hasGuard(slot: $0, requester) != true } ?? false
    }

    /// Deletes the indices that nothing needs. What fails now stays on record for the next time.
    func collect() {
        guard let chip else { return }
        // Only in a write is all that the store says sure to be durable, and a deleted index cannot be brought back.
        let released = try? store.write(for: .user(0)) { tables in
            try tables.releaseUnfinishedGuards(except: making.withLock { $0 })
            return try tables.guardSlots(onlyReleased: true)
        }
        for slot in released ?? [] {
            do {
                try chip.destroyGuard(slot: slot)
                try store.write(for: .user(0)) { try $0.forgetGuard(slot) }
            } catch {
                journal.log("An NV index could not be freed yet. \(KeystoreError(error).problem)")
            }
        }
    }

    private func tpm() throws(KeystoreError) -> any GuardChip {
        guard let chip else { throw .unsupported(what: "a TPM guard on a store without a TPM") }
        return chip
    }

    /// Nil if there is none to be had, and the daemon may count instead.
    private func makeInTPM(
        for holder: GuardHolder, after predecessor: GuardHolder?, _ secret: WeakSecret, salt: [UInt8], limit: Int,
        isRequired: Bool, _ requester: Requester, reserve: ([UInt8]) throws -> Void
    ) throws -> (GuardRecord.Mechanism, SecretBytes)? {
        do {
            let strong = try Random.secret(32)
            let made = try tpm().makeGuard(
                of: strong, authorization: authorization(secret, salt: salt), limit: limit, requester, announce: reserve
            )
            return (.tpm(slot: made.slot, sealed: made.sealed), strong)
        } catch let error as KeystoreError where !isRequired && error.isLackOfGuard {
            try Gate.checkDaemonMayCount(
                because: error, budget: settings.current.maxTPMGuards,
                areTPMGuardsWorthless: chip?.hasWorthlessGuards ?? false,
                replacesTPMGuard: predecessor.map { old in try store.read(for: holder.owner) { try $0.hasGuard(old) } }
                    ?? false)
            if chip != nil { journal.log("The daemon counts the attempts for \(holder.owner). \(error)") }
            return nil
        }
    }

    private func makeInDaemon(_ secret: WeakSecret, salt: [UInt8], _ requester: Requester) throws -> (
        GuardRecord.Mechanism, SecretBytes
    ) {
        let strong = try derive(secret, salt: salt, costs, requester)
        return (.daemon(costs, check: try checkValue(of: strong)), strong)
    }

    /// Both mechanisms start from this, so neither takes a guess from someone without the device key.
    private func authorization(_ secret: WeakSecret, salt: [UInt8]) throws -> SecretBytes {
        try store.deviceKey.bind(SecretBytes(joining: salt, secret.bytes), as: "guard")
    }

    private func derive(_ secret: WeakSecret, salt: [UInt8], _ costs: Argon2id, _ requester: Requester) throws
        -> SecretBytes
    {
        try hashingQueue.withLock(for: requester.owner) {
            try hashing.withLock(for: requester.owner.account) {
                guard !requester.cancellation.isCancelled else { throw KeystoreError.cancelled }
                let memory = try MemoryClaim(Int(costs.memoryKiB) << 10)
                defer { memory.release() }
                return try costs.derive(from: authorization(secret, salt: salt), salt: salt)
            }
        }
    }

    private func checkValue(of strong: SecretBytes) throws -> [UInt8] {
        try store.deviceKey.bind(strong, as: "guard-check").disclosed
    }
}

extension KeystoreError {
    /// No TPM guard is to be had, as opposed to a TPM that fails.
    fileprivate var isLackOfGuard: Bool {
        if case .unsupported = self { true } else if case .limitExceeded = self { true } else { false }
    }
}
