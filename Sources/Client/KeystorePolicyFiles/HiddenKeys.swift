import KeystorePOSIX

/// Looks for keys that an `[App]` section would put out of its callers' reach.
///
/// A section with `Unit=` or `SecurityLabel=` gives its callers a new owner, and the keys that they made before stay
/// with their uid. The store does not record which program made a key, so any key of that uid may be one.
package struct HiddenKeys {
    package struct Process {
        let uid: UInt32
        let service: String?
        let label: String?
    }

    private let processes: [Process]
    private let uids: [UInt32]
    private let hasKeys: (_ owner: String) throws -> Bool

    /// `uids` are the users to suspect when no running process shows whose a section's callers are.
    package init(processes: [Process], uids: [UInt32], hasKeys: @escaping (_ owner: String) throws -> Bool) {
        self.processes = processes
        self.uids = uids
        self.hasKeys = hasKeys
    }

    /// The processes that can be seen. One that ends meanwhile is left out.
    package static func runningProcesses() throws(SystemError) -> [Process] {
        let root = ControlGroup.systemRoot()
        return try Files.list("/proc").compactMap { name in
            guard let pid = Int32(name), let folder = try? ProcessFolder(pid: pid),
                let uid = try? folder.ids().uids.dropFirst().first
            else { return nil }
            return Process(
                uid: uid, service: ControlGroup(listing: (try? folder.read("cgroup")) ?? [], root: root).service,
                label: SecurityLabel.read((try? folder.read("attr/current")) ?? []))
        }
    }

    /// Nil if the section hides nothing, or is in use already: its new owner has keys.
    package func warning(about rule: AppRule) throws -> String? {
        let running: [UInt32]
        let newOwner: (UInt32) -> String
        switch rule.match {
        case .appID:
            return nil
        case .unit(let unit):
            running = processes.filter { $0.service == unit }.map(\.uid)
            newOwner = { _ in "unit:\(unit)" }
        case .securityLabel(let label):
            running = processes.filter { $0.label == label }.map(\.uid)
            newOwner = { "uid:\($0)/app:\(rule.name)" }
        }
        let affected = try Set(running.isEmpty ? uids : running).sorted().filter {
            try hasKeys("uid:\($0)") && !hasKeys(newOwner($0))
        }
        guard let first = affected.first else { return nil }
        let owners = affected.map { "uid:\($0)" }.joined(separator: ", ")
        let finding =
            running.isEmpty
            ? "may hide keys: nothing that it matches is running, and if that runs as \(owners), "
                + "it loses that user's keys"
            : "hides the keys of \(owners) from the processes that it matches"
        return "[App \(rule.name)] \(finding). Keys cannot move to a new owner such as \(newOwner(first)). "
            + "See them with 'keystorectl list --owner uid:\(first)', and replace those that are needed."
    }
}
