import KeystoreAPI
import KeystoreCore
import POSIX

/// Asks through the desktop's own dialog. Each question has a connection of its own, so no answer can reach another.
package struct Polkit: Authenticator {
    private static let service: String = "org.freedesktop.PolicyKit1"
    private static let action: String = "io.keystored.use-key"
    private static let allowUserInteraction: UInt32 = 1
    /// It need only be unique within a connection.
    private static let cancellationID: String = "question"
    /// A backstop: a prompt's own time runs out first.
    private static let patience: Duration = .seconds(300)

    private let complaints: Complaints

    package init(journal: any Journal) { complaints = Complaints(to: journal) }

    package func ask(_ question: Question, cancel: Descriptor) -> Verdict {
        // polkit asks whoever owns the process and waves root through. A pid without its start time may be reused.
        let caller: Caller = question.caller
        guard question.uid != 0, caller.uid == question.uid, caller.pid > 0, let start: UInt64 = caller.startTime,
            start > 0
        else { return .unavailable }
        let process: BusValue = .dictionary([
            "pid": .uint32(UInt32(caller.pid)), "start-time": .uint64(start),
            "uid": .int32(Int32(bitPattern: caller.uid)),
        ])
        do {
            return try verdict(from: check(process, for: question.prompt, cancel: cancel))
        } catch {
            if case .cancelled = error { return .cancelled }
            if error.isNamed("org.freedesktop.PolicyKit1.Error.Cancelled") { return .cancelled }
            complaints.log("Cannot ask through polkit: \(error).")
            return .unavailable
        }
    }

    private func check(_ process: BusValue, for prompt: Prompt, cancel: Descriptor) throws(BusError) -> BusValue? {
        let bus: Bus = try Bus()
        let authority: BusObject = BusObject(
            owner: try bus.owner(starting: Self.service, cancel: cancel), path: "/org/freedesktop/PolicyKit1/Authority",
            interface: "org.freedesktop.PolicyKit1.Authority")
        let arguments: [BusValue] = [
            .list([.string("unix-process"), process]), .string(Self.action), .strings(Self.details(of: prompt)),
            .uint32(Self.allowUserInteraction), .string(Self.cancellationID),
        ]
        do {
            let reply: BusValue = try bus.call(
                "CheckAuthorization", on: authority, arguments, within: Self.patience, cancel: cancel)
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
        var message: String = "$(caller) asks to $(operation) with your key $(key)."
        var details: [String: String] = [
            "caller": prompt.caller.printable, "operation": prompt.operation, "key": prompt.alias.quotedForDisplay,
        ]
        if let reason: String = prompt.reason {
            message += " It says: $(reason)"
            details["reason"] = reason.quotedForDisplay
        }
        details["polkit.message"] = message
        return details
    }

    private func verdict(from result: BusValue?) throws(BusError) -> Verdict {
        guard let isAuthorized: Bool = result?[0]?.bool, let isChallenge: Bool = result?[1]?.bool,
            case .dictionary(let details) = result?[2]
        else { throw .malformed(method: "CheckAuthorization") }
        // The user could authenticate, and has no agent to do it with.
        if isChallenge { return .unavailable }
        guard isAuthorized else { return details["polkit.dismissed"] == nil ? .refused : .cancelled }
        guard details["polkit.temporary_authorization_id"] == nil else {
            complaints.log("polkit retains approvals of \(Self.action), so none counts. Make it auth_self again.")
            return .unavailable
        }
        complaints.clear()
        return .approved
    }
}
