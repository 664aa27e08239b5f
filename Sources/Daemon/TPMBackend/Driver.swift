import KeystoreCore
import TPMStructures

/// Keeps a `Link` alive through restarts, suspends and reboots of the TPM. Only the worker's thread uses it.
///
/// A TPM's errors do not say reliably which handle went stale. So after any unexpected one the link is dropped whole
/// and made anew, which also checks that the chip is still the store's, and the work is tried once more.
final class Driver {
    private let tcti: String
    private let credentials: any Credentials
    private var link: Link?
    /// Spares making the primary again, until the TPM reboots.
    private var saved: (pinned: PinnedKeys, storageKey: [UInt8])?

    init(tcti: String, credentials: any Credentials) {
        self.tcti = tcti
        self.credentials = credentials
    }

    /// Chooses the keys to pin for a new store.
    func establish() throws -> PinnedKeys {
        close()
        let finder = try connect()
        let (storageKey, pinned) = try finder.choose()
        _ = try adopt(storageKey, as: pinned, through: finder)
        return pinned
    }

    /// `body` may run twice. It throws a `KeystoreError` for an answer that is final.
    func withLink<Result>(to pinned: PinnedKeys, _ body: (Link) throws -> Result) throws -> Result {
        if link?.pinned != pinned { close() }
        defer { tidy { _ in } }
        do {
            return try attempt(pinned, body)
        } catch let error as TPMError where !error.isBusy {
            return try attempt(pinned, body)
        }
    }

    func unload(_ id: UInt64, scrubbing: Bool) {
        tidy { link in
            link.needsScrubbing = scrubbing
            try link.unload(id)
        }
    }

    func close() {
        try? link?.close()
        link = nil
    }

    private func attempt<Result>(_ pinned: PinnedKeys, _ body: (Link) throws -> Result) throws -> Result {
        do {
            return try body(link ?? reconnect(to: pinned))
        } catch let error where error is TPMError || error is MalformedStructure {
            abandon()
            throw error
        }
    }

    /// Runs `chore` and scrubs. Neither can fail: dropping the link does as well.
    private func tidy(_ chore: (Link) throws -> Void) {
        do {
            try link.map(chore)
            try link?.scrubIfNeeded()
        } catch {
            abandon()
        }
    }

    /// Drops a link whose handles cannot be trusted. A resource manager frees what it held as the connection closes;
    /// without one, a new connection does.
    private func abandon() {
        link = nil
        if isOursAlone { _ = try? connect() }
    }

    private func reconnect(to pinned: PinnedKeys) throws -> Link {
        let finder = try connect()
        let storageKey = try finder.find(
            pinned, saved: saved?.pinned == pinned ? saved?.storageKey : nil)
        return try adopt(storageKey, as: pinned, through: finder)
    }

    private func adopt(_ storageKey: StorageKeyFinder.Found, as pinned: PinnedKeys, through finder: StorageKeyFinder)
        throws
        -> Link
    {
        if storageKey.isTransient { saved = (pinned, try finder.context.save(storageKey.key)) }
        let link = try Link(finder, pinned: pinned, storageKey: storageKey)
        self.link = link
        return link
    }

    private func connect() throws -> StorageKeyFinder {
        let context = try Context(tcti: tcti)
        if isOursAlone {
            let (transientObjects, loadedSessions): (UInt32, UInt32) = (0x8000_0000, 0x0200_0000)
            for handle in try context.handles(from: transientObjects) + context.handles(from: loadedSessions) {
                try context.flush(handle: handle)
            }
        }
        return StorageKeyFinder(context: context, credentials: credentials)
    }

    /// Whether no resource manager stands in front of the TPM. Then handles outlive their process, and whatever is
    /// loaded when we connect is a leftover.
    private var isOursAlone: Bool {
        let words = tcti.split { ":,=".contains($0) }
        return words.contains { $0 == "swtpm" || $0 == "mssim" || $0.after("/dev/tpm").flatMap { UInt8($0) } != nil }
    }
}
