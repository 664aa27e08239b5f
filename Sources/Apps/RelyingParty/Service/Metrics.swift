import KeystorePOSIX

/// This instance's counters, in Prometheus's text format. No label holds anything that a client chose.
final class Metrics: Sendable {
    enum Counter: String, CaseIterable {
        case requests, logins
        case pinProofsTested = "pin_proofs_tested"
        case keyEvents = "key_events"
        case hookDeliveries = "hook_deliveries"

        fileprivate var meaning: String {
            switch self {
            case .requests: "Requests answered."
            case .logins: "Logins accepted and refused."
            case .pinProofsTested: "PIN proofs that were compared with the right one."
            case .keyEvents: "Keys enrolled, rotated, locked and removed."
            case .hookDeliveries: "Attempts to call a hook."
            }
        }
    }

    private let counts: Monitor<[Counter: [String: Int]]> = Monitor([.pinProofsTested: ["": 0]])

    func count(_ counter: Counter, _ labels: KeyValuePairs<String, String> = [:]) {
        let series = labels.isEmpty ? "" : "{\(labels.map { "\($0)=\"\($1)\"" }.joined(separator: ","))}"
        counts.change { $0[counter, default: [:]][series, default: 0] += 1 }
    }

    func count(_ event: KeyEvent) { count(.keyEvents, ["event": event.rawValue]) }

    func text(passwordHashesPeak: Int) -> String {
        func family(_ name: String, _ type: String, _ meaning: String, _ series: [String: Int]) -> String {
            "# HELP devicebind_\(name) \(meaning)\n# TYPE devicebind_\(name) \(type)\n"
                + series.sorted { $0.key < $1.key }.map { "devicebind_\(name)\($0) \($1)\n" }.joined()
        }
        let counts = counts.read { $0 }
        return Counter.allCases.map { family("\($0.rawValue)_total", "counter", $0.meaning, counts[$0] ?? [:]) }
            .joined()
            + family(
                "password_hashes_peak", "gauge", "The most passwords hashed at one time.", ["": passwordHashesPeak])
    }
}
