import KeystoreCore
import KeystorePOSIX
import Testing

@testable import LinuxHost

struct SeatsTests {
    final class Events: SeatObserver {
        let seen = Guarded<[SeatEvent]>([])

        func note(_ event: SeatEvent, of uid: UInt32) { seen.withLock { $0.append(event) } }
        func machineWillSleep() {}
    }

    @Test func onlyALoginThatIsNewerThanTheDaemonUnlocks() {
        let (events, login) = (Events(), Login(uid: 1, userName: "a", isActive: true, lockedHint: false))
        var seats = LinuxHost.Seats(reportingTo: events)
        seats.update(to: ["/1": login])
        seats.update(to: ["/1": login, "/2": login])
        #expect(events.seen.withLock { $0 } == [.screenFound, .screenUnlocked])
    }

    @Test(arguments: [false, true]) func aHintThatARestartHasClearedUnlocksNobody(hasRestarted: Bool) {
        let events = Events()
        var seats = LinuxHost.Seats(reportingTo: events)
        func read(hint: Bool) {
            seats.update(to: ["/1": Login(uid: 1, userName: "a", isActive: true, lockedHint: hint)])
        }
        read(hint: true)
        seats.mayHaveLostHints = hasRestarted
        for _ in 0..<2 { read(hint: false) }
        #expect(events.seen.withLock { $0 } == (hasRestarted ? [.screenLocked] : [.screenLocked, .screenUnlocked]))
        for hint in [true, false] { read(hint: hint) }
        #expect(events.seen.withLock { $0.suffix(2) } == [.screenLocked, .screenUnlocked])
    }
}
