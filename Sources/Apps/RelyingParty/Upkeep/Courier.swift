import Cryptography
import POSIX
import SecretMemory
import WebClient

/// Takes stored events to the hooks, each at least once. Any instance may deliver any event.
struct Courier: Sendable {
    private static let timeoutSeconds: Int = 10
    private static let longestDelaySeconds: Int = 3600
    /// About three days.
    private static let mostAttempts: Int = 84

    let service: Service

    func deliverWhatIsDue() throws {
        let hooks: [Hook] = service.configuration.read(\.hooks)
        // One hook that hangs costs the others one timeout a round.
        var failing: Set<String> = []
        var hasProgressed: Bool = true
        while hasProgressed {
            hasProgressed = false
            for delivery: Delivery in try service.store.use({ try $0.dueDeliveries() }) {
                if delivery.hook.isEmpty {
                    let ids: [String] = hooks.filter { $0.events.contains(delivery.event) }.map(\.id)
                    hasProgressed =
                        try service.store.transaction { try $0.distribute(delivery, to: ids) } || hasProgressed
                } else if try service.store.use({ try $0.claim(delivery, for: 3 * Self.timeoutSeconds) }) {
                    let hook: Hook? = hooks.first { $0.id == delivery.hook }
                    let isDelivered: Bool =
                        try !failing.contains(delivery.hook) && hook.map { try send(delivery, to: $0) } == true
                    if !isDelivered { failing.insert(delivery.hook) }
                    try finish(delivery, isDelivered: isDelivered)
                    hasProgressed = hasProgressed || isDelivered
                }
            }
        }
    }

    private func send(_ delivery: Delivery, to hook: Hook) throws -> Bool {
        let body: SecretBytes = SecretBytes(copying: delivery.body.utf8)
        var request: WebRequest = WebRequest("POST", hook.url)
        (request.body, request.seconds) = (body, Self.timeoutSeconds)
        request.headers = [("Content-Type", SecretBytes(copying: "application/json".utf8))]
        if let secret: SecretBytes = hook.secret {
            let signature: String = "sha256=" + (try HMAC.authenticate(body, key: secret).hex)
            request.headers.append(("X-Devicebind-Signature", SecretBytes(copying: signature.utf8)))
        }
        let fault: String?
        do {
            let status: Int = try request.send().status
            fault = (200..<300).contains(status) ? nil : "it answered with the status \(status)"
        } catch {
            fault = error.description
        }
        service.metrics.count(.hookDeliveries, ["result": fault == nil ? "delivered" : "failed"])
        if let fault: String {
            service.log("the hook at \(hook.origin) did not take the event \(delivery.id): \(fault)")
        }
        return fault == nil
    }

    private func finish(_ delivery: Delivery, isDelivered: Bool) throws {
        guard !isDelivered, delivery.attempts + 1 < Self.mostAttempts else {
            if !isDelivered { service.log("gave up on the event \(delivery.id), which a hook has not taken") }
            return try service.store.use { try $0.drop(delivery) }
        }
        let delay: Int = min(1 << min(delivery.attempts, 12), Self.longestDelaySeconds)
        try service.store.use { try $0.postpone(delivery, by: delay) }
    }
}
