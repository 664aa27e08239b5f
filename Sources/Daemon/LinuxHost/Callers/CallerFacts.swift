import KeystoreCore
import KeystorePOSIX
import KeystorePolicyFiles

/// All that is known of a connected process, and the decision whose keys it gets.
struct CallerFacts: Sendable {
    enum UIDKind: Sendable {
        case permanent
        /// systemd has lent the uid to a service, and will lend it to another.
        case lent
        /// In the range that systemd lends from, and without an account.
        case lendable
    }

    var uid: UInt32
    var uidKind: UIDKind
    /// The primary group and the supplementary ones.
    var groups: [UInt32]
    var label: String?
    var cgroup: ControlGroup
    /// Whether it is in a PID namespace below the daemon's.
    var isSandboxed: Bool
    var pid: Int32
    var startTime: UInt64
    /// The process chose this itself, so it decides nothing.
    var chosenName: String

    func caller(under configuration: Configuration) throws(Refusal) -> Caller {
        let owner = try owner(under: configuration.apps)
        let allowed = configuration.allowedGroups
        guard allowed.isEmpty || owner == .user(0) || allowed.contains(where: groups.contains) else {
            throw .notInGroups
        }
        return Caller(
            owner: owner, uid: uid, process: Caller.Process(pid: pid, startTime: startTime, chosenName: chosenName))
    }

    private func owner(under rules: [AppRule]) throws(Refusal) -> Owner {
        func isNamed(_ unit: String) -> Bool { rules.contains { $0.match == .unit(unit) } }

        if let service = cgroup.service, uidKind != .permanent || isNamed(service) {
            return .unit(try name(service))
        }
        if uidKind == .lent { throw .strayDynamicUser }
        if let unit = cgroup.foreignNames.first(where: isNamed) { throw .unplacedUnit(unit) }
        // An app's id comes before a label that a rule matches, because many apps can share one label.
        let app =
            label.flatMap(AppID.ofSnap(tag:)) ?? cgroup.app
            ?? label.flatMap { label in rules.first { $0.match == .securityLabel(label) }?.name }
        if let app { return .app(uid, id: try name(app)) }
        if isSandboxed { throw .unnamedSandbox }
        // A claim that nobody vouches for is believed only here, where it can only narrow what the process gets.
        if let claimed = cgroup.claimedApp { return .app(uid, id: try name(claimed)) }
        return .user(uid)
    }

    private func name(_ text: String) throws(Refusal) -> Owner.Name {
        guard let name = Owner.Name(text) else { throw .unusableName }
        return name
    }
}
