import DBus
import KeystoreAPI
import KeystorePOSIX

/// How long a client's call waits for a daemon that does not serve.
///
/// Chromium waits 3 s for an answer. The time counts from the call's arrival, so that it is the same however many clients
/// wait, or from the daemon's last answer, so that a long listing is not cut short.
///
/// It is used only on the bus's thread.
final class Patience: @unchecked Sendable {
    private static let limit: Duration = .seconds(2)
    private static let pause: Duration = .milliseconds(50)
    /// Even a call that has waited its time gets one try, since the daemon may be back.
    private static let shortestTry: Duration = .milliseconds(100)

    private let bus: Bus
    private var arrival: Duration = .zero
    private var lastAnswer: Duration = .zero

    init(on bus: Bus) { self.bus = bus }

    /// Whether the daemon has answered since `begin`.
    var wasAnswered: Bool { lastAnswer >= arrival }

    private var deadline: Duration { max(arrival, lastAnswer) + Self.limit }

    func begin(at arrival: Duration) { self.arrival = arrival }

    func awaitReply(on socket: Descriptor) -> Bool {
        bus.gather(until: max(deadline, Clocks.monotonic + Self.shortestTry), orInputOn: socket)
    }

    /// A change whose reply was lost may have been made. Making it again would push the earlier value out.
    func persist<Result>(isRepeatable: Bool, _ call: () throws -> Result) throws -> Result {
        while true {
            do {
                let result = try call()
                lastAnswer = Clocks.monotonic
                return result
            } catch let error as KeystoreError {
                let isLost = if case .connectionLost = error { true } else { false }
                if !isLost, !error.mayPass { lastAnswer = Clocks.monotonic }
                guard error.mayPass || isLost && isRepeatable, Clocks.monotonic < deadline else { throw error }
                _ = bus.gather(until: Clocks.monotonic + Self.pause, orInputOn: nil)
            }
        }
    }
}
