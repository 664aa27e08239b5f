import KeystoreCore
import KeystorePOSIX

/// Logs why a service cannot be used. Any caller can bring such a failure about again and again, so one that repeats
/// the last is left out.
struct ThrottledLog: Sendable {
    private let journal: any Journal
    private let last: Monitor<String?> = Monitor(nil)

    init(to journal: any Journal) { self.journal = journal }

    func log(_ message: String) {
        if last.change({ exchange(&$0, with: message) }) != message { journal.log(message) }
    }

    /// The service works again, so its next failure is news.
    func clear() { last.change { $0 = nil } }
}
