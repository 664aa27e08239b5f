import DBus
import KeystoreCore
import KeystorePOSIX

/// Follows logind on a thread of its own, for the life of the process. While nothing happens, with or without a bus,
/// that thread sleeps without a timer.
package final class Logind {
    private static let startTimeout: Duration = .seconds(5)
    private static let retryDelays: ClosedRange<Duration> = .milliseconds(100) ... .seconds(60)

    private let observer: any SeatObserver
    private let journal: any Journal
    private let faults: ThrottledLog
    private let hasStarted: Monitor<Bool>
    /// It outlives connections, so that coming back reports only what changed meanwhile.
    private var seats: Seats
    private var manager: LoginManager?
    private var files: SessionFiles?
    private var inhibitor: Descriptor?
    /// When to read logind's state afresh. Nil while what is known is current.
    private var nextReading: Duration?
    private var retryDelay: Duration = retryDelays.lowerBound

    /// Returns once the present state has been reported, or it is clear that there is no logind, or after a few seconds.
    package static func watch(reportingTo observer: any SeatObserver, journal: any Journal) throws(SystemError) {
        let hasStarted = Monitor(false)
        try Threads.spawn { Logind(observer: observer, journal: journal, hasStarted: hasStarted).run() }
        _ = hasStarted.wait(until: Clocks.monotonic + startTimeout) { $0 ? true : nil }
    }

    private init(observer: any SeatObserver, journal: any Journal, hasStarted: Monitor<Bool>) {
        self.observer = observer
        self.journal = journal
        self.hasStarted = hasStarted
        faults = ThrottledLog(to: journal)
        seats = Seats(reportingTo: observer)
    }

    private func run() {
        while true {
            do {
                try follow(on: Bus(awaitingBus: hasStarted.read { $0 }))
            } catch {
                forgetManager()
                complain(of: error)
                Clocks.sleep(for: backOff())
            }
        }
    }

    private func follow(on bus: Bus) throws(BusError) -> Never {
        try bus.follow(LoginManager.service)
        nextReading = .zero
        while true {
            while let signal = try bus.nextSignal() { try handle(signal, on: bus) }
            if files?.takeChange() == true { nextReading = .zero }
            if let nextReading, nextReading <= Clocks.monotonic {
                try read(on: bus)
            } else {
                try bus.wait(until: nextReading, or: files.map { [$0.descriptor] } ?? [])
            }
        }
    }

    private func handle(_ signal: BusSignal, on bus: Bus) throws(BusError) {
        if signal.changesOwner(of: LoginManager.service) {
            forgetManager()
            return try read(on: bus)
        }
        guard signal.source.owner == manager?.object.owner else { return }
        let path = signal.source.path
        switch (signal.source.interface, signal.name) {
        case (LoginManager.sessionInterface, "Lock"), (LoginManager.sessionInterface, "Unlock"):
            if !seats.knows(path), nextReading != nil { try read(on: bus) }
            seats.setLocked(signal.name == "Lock", at: path)
        case (Bus.propertiesInterface, "PropertiesChanged"):
            guard signal.arguments[0]?.string == LoginManager.sessionInterface else { return }
            // Taken from the signal, because a reading would miss a lock that has already ended.
            if let hint = signal.arguments[1]?["LockedHint"]?.bool { seats.setHint(hint, at: path) }
            nextReading = .zero
        case (manager?.object.interface, "SessionNew"), (manager?.object.interface, "SessionRemoved"):
            nextReading = .zero
        case (manager?.object.interface, "PrepareForSleep"):
            if signal.arguments[0]?.bool == false { nextReading = .zero } else { prepareForSleep() }
        default:
            break
        }
    }

    /// Only a broken connection is thrown. After any other failure signals still count, and the reading is repeated.
    private func read(on bus: Bus) throws(BusError) {
        nextReading = nil
        do throws(BusError) {
            let isNew = manager == nil
            let manager = if let manager { manager } else { try LoginManager(on: bus) }
            self.manager = manager
            files = files ?? SessionFiles()
            seats.update(to: try manager.logins())
            if inhibitor == nil { try delaySleep(through: manager) }
            if isNew { journal.log("Following logind.") }
            retryDelay = Self.retryDelays.lowerBound
            hasStarted.change { $0 = true }
        } catch {
            switch error {
            case .broken: throw error
            case .absent: break
            default: nextReading = Clocks.monotonic + backOff()
            }
            complain(of: error)
        }
    }

    private func delaySleep(through manager: LoginManager) throws(BusError) {
        guard try !manager.isPreparingForSleep() else { return prepareForSleep() }
        do {
            inhibitor = try manager.delaySleep()
            faults.clear()
        } catch {
            // A refusal is policy, and asking again on a timer would not change it.
            guard case .failed = error else { throw error }
            faults.log("The machine may sleep before keys are locked, as logind refuses to wait: \(error).")
        }
    }

    private func prepareForSleep() {
        observer.machineWillSleep()
        inhibitor = nil
    }

    private func forgetManager() {
        manager = nil
        files = nil
        inhibitor = nil
        seats.mayHaveLostHints = true
    }

    private func complain(of error: BusError) {
        faults.log("Screen locks, logouts and sleep go unnoticed until logind can be reached: \(error).")
        hasStarted.change { $0 = true }
    }

    private func backOff() -> Duration {
        defer { retryDelay = min(retryDelay * 2, Self.retryDelays.upperBound) }
        return retryDelay
    }
}
