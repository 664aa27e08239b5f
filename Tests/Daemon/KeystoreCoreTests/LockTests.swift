import KeystoreAPI
import KeystorePOSIX
import Testing

@testable import KeystoreCore

struct LockTests {
    let bench: Bench
    let gated = Policy(accessibility: .whenUnlocked)

    init() throws { bench = try Bench(.file) }

    /// Runs `body` while another thread holds the store. That thread gives up in the end, which fails the test.
    private func whileTheStoreIsBusy(_ body: () throws -> Void) throws {
        let (store, phase) = (try bench.custodian.store, Monitor(0))
        try Threads.spawn {
            try? store.read(for: .user(7)) { _ in
                phase.change { $0 = 1 }
                phase.wait(until: Clocks.monotonic + .seconds(30)) { $0 == 2 ? () : nil }
                phase.change { $0 = 2 }
            }
        }
        phase.wait { $0 == 1 ? () : nil }
        defer { phase.change { $0 = 2 } }
        try body()
        #expect(phase.read { $0 } == 1)
    }

    @Test(arguments: [SeatEvent.screenLocked, .loggedOut, nil])
    func aLockDoesNotWaitForTheStore(event: SeatEvent?) throws {
        let key = try bench.create("key", gated)
        try bench.sign(with: key)
        try whileTheStoreIsBusy {
            if let event {
                try bench.keeper.note(event, of: Bench.uid)
            } else {
                try bench.keeper.lock(for: bench.request())
            }
            #expect(try bench.custodian.users.user(Bench.uid).snapshot.lock == .locked)
        }
        #expect(failure { try bench.sign(with: key) } == .deviceLocked)
        let events = try bench.custodian.events(limit: 2, for: bench.request())
        #expect(events.map(\.operation) == ["sign", "lock"])
    }

    @Test func norDoesThatOfAUserWhoIsNotInMemory() throws {
        let key = try bench.create("key", gated)
        try bench.restart()
        let epoch = try bench.custodian.users.epoch(of: Bench.uid)
        try whileTheStoreIsBusy { try bench.keeper.lock(for: bench.request()) }
        // An unlock that was sent before the lock, and has waited for the store.
        #expect(failure { try bench.custodian.users.user(Bench.uid).unlock(with: nil, asOf: epoch) } == .deviceLocked)
        #expect(failure { try bench.sign(with: key) } == .deviceLocked)
    }

    @Test(arguments: ["command", "screen", "sleep"]) func aLockOutlivesTheDaemonButNotTheBoot(cause: String) throws {
        let key = try bench.create("key", gated)
        try bench.sign(with: key)
        func lock() throws {
            switch cause {
            case "command": try bench.keeper.lock(for: bench.request())
            case "screen": try bench.keeper.note(.screenLocked, of: Bench.uid)
            default: try bench.keeper.machineWillSleep()
            }
        }
        func signsAfterARestart() throws -> Bool {
            try bench.restart()
            try bench.keeper.note(.screenFound, of: Bench.uid)
            return failure { try bench.sign(with: key) } == nil
        }
        try lock()
        #expect(try !signsAfterARestart() && !signsAfterARestart())
        try bench.keeper.note(.screenUnlocked, of: Bench.uid)
        #expect(try signsAfterARestart())
        try lock()
        bench.stop()
        bench.machine.state.withLock { $0.boots += 1 }
        #expect(try signsAfterARestart())
    }

    @Test func aLockOutlivesTheStore() throws {
        try bench.keeper.lock(for: bench.request())
        try bench.keeper.reset(for: bench.request(.user(0)).caller)
        #expect(try bench.custodian.state(for: bench.request()).locked)
    }

    @Test(arguments: [
        (SeatEvent.screenLocked, true, false), (.screenUnlocked, true, false), (.loggedOut, true, true),
        (.screenLocked, false, true),
    ])
    func aRemoteLoginOpensNoKeyForAScreen(screen: SeatEvent, isRemote: Bool, unlocks: Bool) throws {
        try bench.setPasscode("password", isLogin: true)
        let (plain, mail) = try (bench.create("plain"), bench.create("mail", gated))
        try bench.restart()
        try bench.keeper.note(screen, of: Bench.uid)
        try bench.custodian.offerLoginPassword(
            bench.secret("password"), changingTo: nil, isRemote: isRemote, for: bench.request())
        try bench.sign(with: plain)
        #expect(failure { try bench.sign(with: mail) } == (unlocks ? nil : .deviceLocked))
    }

    @Test(arguments: [false, true]) func aChangeOfPasswordLeavesTheLockAsItIs(isLocked: Bool) throws {
        try bench.setPasscode("password", isLogin: true)
        let (plain, mail) = try (bench.create("plain"), bench.create("mail", gated))
        if isLocked { try bench.keeper.lock(for: bench.request()) }
        try bench.custodian.offerLoginPassword(
            bench.secret("password"), changingTo: bench.secret("another"), isRemote: false, for: bench.request())
        try bench.sign(with: plain)
        #expect(failure { try bench.sign(with: mail) } == (isLocked ? .deviceLocked : nil))
    }
}
