import KeystorePOSIX

/// Allows each subscriber a minute's requests at once, and then their steady rate.
final class RateLimiter: Sendable {
    /// Past this many, newcomers share one allowance, so that a flood of addresses cannot fill the memory.
    private static let mostTracked: Int = 100_000
    private static let window: Duration = .seconds(60)

    /// When each subscriber's allowance is whole again.
    private let restored: Monitor<[[UInt8]: Duration]> = Monitor([:])

    func admit(_ client: IPAddress?, perMinute: Int) throws(APIError) {
        guard perMinute > 0 else { return }
        let now = Clocks.monotonic
        let wait = restored.change { restored in
            let own = client?.subscriber ?? []
            let key = restored[own] != nil || restored.count < Self.mostTracked ? own : []
            let next: Duration = max(restored[key] ?? now, now) + Self.window / perMinute
            if next - now <= Self.window { restored[key] = next }
            return next - now - Self.window
        }
        guard wait <= .zero else {
            throw APIError(
                429, "This address sends too many requests (requests_per_minute). Wait, and try again.",
                retryAfter: wait.wholeSeconds)
        }
    }

    func forgetIdle() {
        let now = Clocks.monotonic
        restored.change { $0 = $0.filter { $0.value > now } }
    }
}
