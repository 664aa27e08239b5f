import Glibc

/// Every lock of the core, in the order in which a thread may take them.
///
/// A thread that holds one takes only those below it, so no two threads can wait for each other. A debug build stops at
/// the first breach, whether or not it would have hung. The TPM's worker has locks of its own, which come after all of
/// these.
enum LockRank: Int {
    // Held across slow work: the TPM, Argon2 or the disk.

    /// One guess or change at a time for each passcode and each PIN.
    case guesses
    /// The NV index that a change of passcode borrows.
    case spareIndex
    /// An owner's one place in the queue for Argon2, and then one of the runs that may go on at once.
    case hashingQueue, hashing
    /// An account's place in the queue for the database, and then the database.
    case databaseQueue, database

    // Held for a moment, in memory, while one of the later ones may be taken.

    case users, savedLocks, user, prompts

    // Held for a moment, in memory, while no other is taken.

    case storeManager, settings, recordCache, writeQueue, leases, audit, lockStates, subscription, verdicts
    case newGuards, unsavedCounts, uidClaims, accountName, keyWatchers, useTimes, lockWatch

    #if DEBUG
        private static let firstLeaf: LockRank = .storeManager
        /// Holds, for each thread, one bit for each rank that the thread has.
        private static let held: pthread_key_t = {
            var key = pthread_key_t()
            pthread_key_create(&key, nil)
            return key
        }()
    #endif

    /// `body` takes the lock, and releases it before it returns.
    @inline(__always)
    func holding<Result, Failure>(_ body: () throws(Failure) -> Result) throws(Failure) -> Result {
        #if DEBUG
            let before = UInt(bitPattern: pthread_getspecific(Self.held))
            precondition(
                before >> min(rawValue, Self.firstLeaf.rawValue) == 0,
                "The lock \(self) is taken out of order. See LockRank.")
            pthread_setspecific(Self.held, UnsafeRawPointer(bitPattern: before | 1 << rawValue))
            defer { pthread_setspecific(Self.held, UnsafeRawPointer(bitPattern: before)) }
        #endif
        return try body()
    }
}
