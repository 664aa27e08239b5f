import DBus
import KeystoreAPI
import KeystoreClient
import KeystorePOSIX

/// Chromium, and what is built on it, deletes its cookies whenever it starts without its key. No error prevents that, not even
/// `NoReply`. But it waits for a prompt without limit.
///
/// So such a client is led to a prompt even while the daemon is away, and that prompt is never dismissed: it completes once
/// the key can be read. Who is taken for one decides only how long they wait.
extension Provider {
    private static let pollInterval: Duration = .milliseconds(250)
    /// Before the user is asked again.
    private static let reminderInterval: Duration = .seconds(30)

    /// Every such program has this file beside it.
    func isChromium(_ client: String) -> Bool {
        guard let pid = bus.process(behind: client), let program = try? Files.resolve("/proc/\(pid)/exe") else {
            return false
        }
        return (try? Files.status(of: Files.parent(of: program) + "/resources.pak")) != nil
    }

    /// Answers, without the daemon, the three calls that Chromium makes before its prompt. Nil for any other call or client.
    func stall(_ request: Request) throws -> [BusValue]? {
        let usual = ObjectPath.collection(.alias(Names.defaultAlias)).description
        let answer: () throws -> [BusValue]
        switch (request.call.method, request.object) {
        case ("ReadAlias", .service) where request.string(0) == Names.defaultAlias: answer = { [.path(usual)] }
        case ("Get", .collection) where request.string(1) == "Label": answer = { [.variant(.string(""))] }
        case ("Unlock", .service): answer = { [.paths([]), try self.makePrompt(for: request.paths(0), request)] }
        default: return nil
        }
        return isChromium(request.call.sender) ? try answer() : nil
    }

    /// Returns when it is worth trying again: the daemon's word on the user differs from `known`, or a reminder is due.
    /// It returns at once when `lifeline` closes.
    static func awaitChange(from known: UserState?, in keystore: Keystore, while lifeline: Descriptor) {
        let deadline = Clocks.monotonic + reminderInterval
        while (try? Poll.wait(for: [(lifeline, .hangUp)], until: Clocks.monotonic + pollInterval)) == [false] {
            if let state = try? keystore.userState(), state != known || Clocks.monotonic >= deadline { return }
        }
    }
}
