import KeystoreCryptography
import KeystorePOSIX
import KeystoreText
import KeystoreWebClient
import SecretMemory

/// Takes stored events to the hooks, each at least once. Any instance may deliver any event.
///
/// Each hook has threads of its own, which take its events in the order in which they fall due. A failure postpones
/// that one event. A hook that keeps up has one thread, and one that falls behind gets another each round.
final class HookSender: Sendable {
    private static let timeoutSeconds: Int = 10
    private static let longestDelaySeconds: Int = 3600
    /// About three days.
    private static let mostAttempts: Int = 84
    private static let mostThreadsForHook: Int = 16

    private let service: Service
    /// How many run, by the hook's id.
    private let threads: Guarded<[String: Int]> = Guarded([:])
    /// What last ended a thread, for the next round to report.
    private let failure: Guarded<(any Error)?> = Guarded(nil)

    init(service: Service) { self.service = service }

    /// One round, which waits for no hook.
    func deliverWhatIsDue() throws {
        let hooks = service.configuration.read(\.hooks)
        try service.store.use { try $0.expediteDeliveries(beyond: Self.longestDelaySeconds) }
        for delivery in try service.store.use({ try $0.dueDeliveries(to: "", limit: 1000) }) {
            let ids = hooks.filter { $0.events.map(\.rawValue).contains(delivery.event) }.map(\.id)
            try service.store.transaction { try $0.distribute(delivery, to: ids) }
        }
        for hook in try service.store.use({ try $0.hooksWithDueDeliveries() }) { try addThread(for: hook) }
        if let error = failure.withLock({ $0.take() }) { throw error }
    }

    private func addThread(for hook: String) throws {
        try threads.withLock { running in
            guard running[hook, default: 0] < Self.mostThreadsForHook else { return }
            try Threads.spawn { [self] in
                do {
                    while try deliverNext(to: hook) {}
                } catch {
                    failure.withLock { $0 = error }
                }
                threads.withLock { $0[hook, default: 0] -= 1 }
            }
            running[hook, default: 0] += 1
        }
    }

    /// False if nothing is due. An event for a hook that is not configured here fails: another instance may know it.
    private func deliverNext(to id: String) throws -> Bool {
        guard let delivery = try service.store.use({ try $0.dueDeliveries(to: id, limit: 1) }).first else {
            return false
        }
        guard try service.store.use({ try $0.claim(delivery, for: 3 * Self.timeoutSeconds) }) else { return true }
        let hook = service.configuration.read(\.hooks).first { $0.id == id }
        try finish(delivery, isDelivered: hook.map { try send(delivery, to: $0) } ?? false)
        return true
    }

    private func send(_ delivery: Delivery, to hook: Hook) throws -> Bool {
        let body = SecretBytes(copying: delivery.body.utf8)
        var request = WebRequest("POST", hook.url)
        request.body = body
        request.seconds = Self.timeoutSeconds
        request.headers = [("Content-Type", SecretBytes(copying: "application/json".utf8))]
        if let secret = hook.secret {
            let signature = "sha256=" + (try HMAC.authenticate(body, key: secret).hex)
            request.headers.append(("X-Devicebind-Signature", SecretBytes(copying: signature.utf8)))
        }
        let fault: String?
        do {
            let status = try request.send().status
            fault = (200..<300).contains(status) ? nil : "it answered with the status \(status)"
        } catch {
            fault = error.description
        }
        service.metrics.count(.hookDeliveries, ["result": fault == nil ? "delivered" : "failed"])
        if let fault {
            service.log("the hook at \(hook.origin) did not take the event \(delivery.id): \(fault)")
        }
        return fault == nil
    }

    private func finish(_ delivery: Delivery, isDelivered: Bool) throws {
        guard !isDelivered, delivery.attempts + 1 < Self.mostAttempts else {
            if !isDelivered { service.log("gave up on the event \(delivery.id), which a hook has not taken") }
            return try service.store.use { try $0.drop(delivery) }
        }
        let delay = min(1 << min(delivery.attempts, 12), Self.longestDelaySeconds)
        try service.store.use { try $0.postpone(delivery, by: delay) }
    }
}
