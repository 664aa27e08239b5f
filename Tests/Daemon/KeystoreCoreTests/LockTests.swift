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
        let (store, phase) = (try bench.core.store, Monitor(0))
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
                try bench.stores.note(event, of: Bench.uid)
            } else {
                try bench.lock()
            }
            #expect(try bench.core.users.user(Bench.uid).snapshot.lock == .locked)
        }
        #expect(failure { try bench.sign(with: key) } == .deviceLocked)
        let events = try bench.events(2)
        #expect(events.map(\.operation) == ["sign", "lock"])
    }

    @Test func norDoesThatOfAUserWhoIsNotInMemory() throws {
        let key = try bench.create("key", gated)
        try bench.restart()
        try whileTheStoreIsBusy { try bench.lock() }
        // An unlock that was sent before the lock, in the first epoch, and has waited for the store.
        #expect(failure { try bench.core.users.user(Bench.uid).unlock(with: nil, asOf: 0) } == .deviceLocked)
        #expect(failure { try bench.sign(with: key) } == .deviceLocked)
    }

    @Test(arguments: ["command", "screen", "sleep"]) func aLockOutlivesTheDaemonButNotTheBoot(cause: String) throws {
        let key = try bench.create("key", gated)
        try bench.sign(with: key)
        func lock() throws {
            switch cause {
            case "command": try bench.lock()
            case "screen": try bench.stores.note(.screenLocked, of: Bench.uid)
            default: try bench.stores.machineWillSleep()
            }
        }
        func signsAfterARestart() throws -> Bool {
            try bench.restart()
            try bench.stores.note(.screenFound, of: Bench.uid)
            return failure { try bench.sign(with: key) } == nil
        }
        try lock()
        #expect(try !signsAfterARestart() && !signsAfterARestart())
        try bench.stores.note(.screenUnlocked, of: Bench.uid)
        #expect(try signsAfterARestart())
        try lock()
        bench.stop()
        bench.machine.state.withLock { $0.boots += 1 }
        #expect(try signsAfterARestart())
    }

    @Test func aLockOutlivesTheStore() throws {
        try bench.lock()
        try bench.stores.reset(for: caller(.user(0)))
        #expect(try bench.state().locked)
    }

    @Test(arguments: [
        (SeatEvent.screenLocked, true, false), (.screenUnlocked, true, false), (.loggedOut, true, true),
        (.screenLocked, false, true),
    ])
    func aRemoteLoginOpensNoKeyForAScreen(screen: SeatEvent, isRemote: Bool, unlocks: Bool) throws {
        try bench.setPasscode("password", isLogin: true)
        let (plain, mail) = try (bench.create("plain"), bench.create("mail", gated))
        try bench.restart()
        try bench.stores.note(screen, of: Bench.uid)
        try bench.logIn("password", isRemote: isRemote)
        try bench.sign(with: plain)
        #expect(failure { try bench.sign(with: mail) } == (unlocks ? nil : .deviceLocked))
    }

    @Test(arguments: [false, true]) func aChangeOfPasswordLeavesTheLockAsItIs(isLocked: Bool) throws {
        try bench.setPasscode("password", isLogin: true)
        let (plain, mail) = try (bench.create("plain"), bench.create("mail", gated))
        if isLocked { try bench.lock() }
        try bench.logIn("password", changingTo: "another")
        try bench.sign(with: plain)
        #expect(failure { try bench.sign(with: mail) } == (isLocked ? .deviceLocked : nil))
    }
}
