import KeystoreAPI
import KeystoreCore
import KeystorePOSIX
import KeystoreTPMStructures

/// Opens and closes the one `Link`, through restarts, suspends and reboots of the TPM. Only the worker's thread uses it.
///
/// A TPM's errors do not say reliably which handle went stale. So after any unexpected one the link is closed and made
/// anew, which also checks that the chip is still the store's, and the work is tried once more.
final class Driver {
    /// A TPM refuses everyone's sessions once the oldest is too many saves behind the newest: 255, on some. The kernel
    /// saves at each command and never renews an idle session, so ours must not linger.
    private static let idleTime: Duration = .seconds(5)

    private let tcti: String
    private let credentials: any Credentials
    private var link: Link?
    private var remembered: (pinned: PinnedKeys, shortcut: StorageKeyFinder.Shortcut?)?

    init(tcti: String, credentials: any Credentials) {
        self.tcti = tcti
        self.credentials = credentials
    }

    /// Nil while there is no link.
    var closingTime: Duration? { link.map { $0.context.transport.lastAnswer + Self.idleTime } }

    func closeIfIdle() {
        if let closingTime, Clocks.monotonic >= closingTime { close() }
    }

    func profile() throws -> Profile {
        close()
        return try retrying { try Profile(of: connect().context) }
    }

    /// Chooses the keys to pin for a new store.
    func establish(on profile: Profile) throws -> PinnedKeys {
        close()
        defer { sweep() }
        let (pinned, shortcut) = try retrying { try connect().choose(profile.storageKey) }
        remembered = (pinned, shortcut)
        return pinned
    }

    /// `body` may run twice. It throws a `KeystoreError` for an answer that is final.
    func withLink<Result>(to pinned: PinnedKeys, _ need: Link.Need, _ body: (Link) throws -> Result) throws -> Result {
        if link?.pinned != pinned || link?.meets(need) != true { close() }
        return try retrying {
            defer { if link?.closesAfterWork == true { close() } }
            do {
                return try body(link ?? open(to: pinned, need))
            } catch let error where !(error is KeystoreError) {
                close()
                throw error
            }
        }
    }

    /// Leaves nothing of a key in the TPM or in ESAPI.
    func unload(_ id: UInt64) {
        if link?.usedKeys.contains(id) == true { close() }
    }

    func close() {
        guard let last = link.take().map({ ($0.pinned, $0.shortcut) }) else { return }
        remembered = last
        sweep()
    }

    private func retrying<Result>(_ work: () throws -> Result) throws -> Result {
        do {
            return try work()
        } catch let error as TPMError where !error.isBusy {
            return try work()
        }
    }

    private func open(to pinned: PinnedKeys, _ need: Link.Need) throws -> Link {
        let link = Link(
            try connect(), pinned: pinned, shortcut: remembered?.pinned == pinned ? remembered?.shortcut : nil,
            isManaged: isManaged)
        self.link = link
        if case .own = need { link.closesAfterWork = true } else { try link.storageKey() }
        return link
    }

    /// A resource manager frees what a connection held as that closes. Without one, a new connection does.
    private func sweep() {
        if !isManaged { _ = try? connect() }
    }

    private func connect() throws -> StorageKeyFinder {
        let context = try Context(Transport(to: tcti))
        if !isManaged {
            let (transientObjects, loadedSessions): (UInt32, UInt32) = (0x8000_0000, 0x0200_0000)
            for handle in try context.handles(from: transientObjects) + context.handles(from: loadedSessions) {
                try context.flush(handle: handle)
            }
        }
        return StorageKeyFinder(context: context, credentials: credentials)
    }

    /// Whether a resource manager stands in front of the TPM. Without one, handles outlive their process, and whatever
    /// is loaded when we connect is a leftover.
    private var isManaged: Bool {
        let words = tcti.split { ":,=".contains($0) }
        return !words.contains { $0 == "swtpm" || $0 == "mssim" || $0.after("/dev/tpm").flatMap { UInt8($0) } != nil }
    }
}
