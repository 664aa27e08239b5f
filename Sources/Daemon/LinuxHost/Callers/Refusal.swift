import KeystoreAPI

/// Why a caller is given no owner.
enum Refusal: Error, Equatable {
    case exited
    case outsideNamespace
    case unmappedUser
    case changedUser
    case unreadable(String)
    case unnamedSandbox
    case strayDynamicUser
    case unplacedUnit(String)
    case unusableName
    case notInGroups

    var error: KeystoreError { .permissionDenied(reason: reason) }

    private var reason: String {
        switch self {
        case .exited:
            "the process that connected, or its main thread, has exited. Connect from the process that makes the calls"
        case .outsideNamespace:
            "the caller is outside the daemon's PID namespace, so it cannot be identified. "
                + "Run it in the daemon's container, or run the daemon on the host"
        case .unmappedUser:
            "the caller's uid may have no mapping in the daemon's user namespace. "
                + "Call as another user, or run the daemon without PrivateUsers="
        case .changedUser:
            "the caller changed its uid after connecting, and this kernel cannot show that it is the same process. "
                + "Connect again"
        case .unreadable(let cause):
            "the caller cannot be identified (\(cause)). "
                + "The daemon must see other users' processes: check hidepid= on /proc, and ProtectProc="
        case .unnamedSandbox:
            "the caller is in a sandbox or container (a PID namespace) that nothing names. Run it outside, "
                + "or have an [App] section of the policy match it by Unit= or SecurityLabel="
        case .strayDynamicUser:
            "the caller has a uid that systemd lends to services, and is not in a system service. "
                + "Call from the service itself, without PAMName="
        case .unplacedUnit(let name):
            "the caller is outside the cgroup tree that the daemon sees, so it cannot be shown to be \(name). "
                + "Run the daemon in the system's cgroup namespace"
        case .unusableName:
            "the name of the caller's unit or app cannot name an owner. Rename it"
        case .notInGroups:
            "the caller is in none of the groups of the policy's AllowGroups=. "
                + "Have an administrator add you to one, and log in again"
        }
    }
}
