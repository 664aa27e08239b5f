import DBus
import Glibc
import KeystoreAPI
import KeystoreCore
import KeystorePOSIX
import KeystoreText

/// Asks through the desktop's own dialog. Each question has a connection of its own, so no answer can reach another.
package struct Polkit: PolkitAuthority {
    private static let service: String = "org.freedesktop.PolicyKit1"
    private static let action: String = "io.keystored.use-key"
    private static let allowUserInteraction: UInt32 = 1
    /// It need only be unique within a connection.
    private static let cancellationID: String = "question"
    /// A backstop: a prompt's own time runs out first.
    private static let timeout: Duration = .seconds(300)

    private let faults: ThrottledLog

    package init(journal: any Journal) { faults = ThrottledLog(to: journal) }

    package func ask(_ question: Question, cancel: Descriptor) -> Verdict {
        // polkit asks whoever owns the process and waves root through. A pid without its start time may be reused.
        let caller = question.caller
        guard question.uid != 0, caller.uid == question.uid, let asker = caller.process, asker.pid > 0,
            asker.startTime > 0
        else { return .unavailable }
        // It takes details only from root and from the action's owner, so a private daemon's dialog has fixed words.
        let details = Self.isPrivate(to: question.uid) ? [:] : Self.details(of: question.prompt)
        do {
            let process = Self.process(asker.pid, start: asker.startTime, uid: caller.uid)
            return try verdict(from: check(process, details, flags: Self.allowUserInteraction, cancel: cancel))
        } catch {
            if case .cancelled = error { return .cancelled }
            if error.isNamed("org.freedesktop.PolicyKit1.Error.Cancelled") { return .cancelled }
            faults.log("Cannot ask through polkit: \(error).")
            return .unavailable
        }
    }

    /// A private daemon may run where polkit lacks our action, which only root can install.
    package func obstacle(toAsking uid: UInt32) -> String? {
        guard Self.isPrivate(to: uid) else { return nil }
        do {
            // With no start time, polkit looks it up.
            _ = try check(Self.process(getpid(), start: 0, uid: uid), [:], flags: 0, cancel: nil)
            return nil
        } catch {
            return "this daemon cannot ask it (\(error)); add the method passcode, or have the package installed"
        }
    }

    private static func isPrivate(to uid: UInt32) -> Bool { geteuid() == uid }

    private static func process(_ pid: Int32, start: UInt64, uid: UInt32) -> BusValue {
        .dictionary(["pid": .uint32(UInt32(pid)), "start-time": .uint64(start), "uid": .int32(Int32(bitPattern: uid))])
    }

    private func check(_ process: BusValue, _ details: [String: String], flags: UInt32, cancel: Descriptor?)
        throws(BusError) -> BusValue?
    {
        let bus = try Bus()
        let authority = BusObject(
            owner: try bus.owner(starting: Self.service, cancel: cancel), path: "/org/freedesktop/PolicyKit1/Authority",
            interface: "org.freedesktop.PolicyKit1.Authority")
        let arguments: [BusValue] = [
            .list([.string("unix-process"), process]), .string(Self.action),
            .strings(details.map { ($0.key, $0.value) }),
            .uint32(flags), .string(Self.cancellationID),
        ]
        do {
            let reply = try bus.call(
                "CheckAuthorization", on: authority, arguments, within: Self.timeout, cancel: cancel)
            return reply[0]
        } catch .cancelled {
            _ = try? bus.call(
                "CancelCheckAuthorization", on: authority, [.string(Self.cancellationID)], within: .seconds(1))
            throw .cancelled
        }
    }

    /// polkit replaces each `$(name)` in the message with that detail, and does not look inside what it inserts. So the
    /// message is a constant, and everyone else's words are details.
    private static func details(of prompt: Prompt) -> [String: String] {
        var message =
            prompt.isAboutSecret
            ? "$(caller) asks to read your secret $(key)." : "$(caller) asks to $(operation) with your key $(key)."
        var details = [
            "caller": prompt.caller.printable, "operation": prompt.operation, "key": prompt.alias.quotedForDisplay,
        ]
        if let seconds = prompt.validSeconds { message += " Approving lasts for \(TimeSpan.format(seconds))." }
        if let reason = prompt.reason {
            message += " It says: $(reason)"
            details["reason"] = reason.quotedForDisplay
        }
        details["polkit.message"] = message
        return details
    }

    private func verdict(from result: BusValue?) throws(BusError) -> Verdict {
        guard let isAuthorized = result?[0]?.bool, let isChallenge = result?[1]?.bool,
            let details = result?[2]?.strings?.map(\.name)
        else { throw .malformed(method: "CheckAuthorization") }
        // The user could authenticate, and has no agent to do it with.
        if isChallenge { return .unavailable }
        guard isAuthorized else { return details.contains("polkit.dismissed") ? .cancelled : .refused }
        guard !details.contains("polkit.temporary_authorization_id") else {
            faults.log("polkit retains approvals of \(Self.action), so none counts. Make it auth_self again.")
            return .unavailable
        }
        faults.clear()
        return .approved
    }
}
