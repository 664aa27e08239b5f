import Glibc
import KeystoreAPI
import KeystoreCore
import KeystorePOSIX
import KeystorePolicyFiles

/// Finds out from the kernel who is at the other end of a socket.
///
/// The facts are gathered once, when the connection is accepted. Their meaning is decided anew after a reload of
/// the policy, which so reaches open connections.
package struct Callers: Sendable {
    /// Without it, a caller that exits at once may be taken for a process of the same uid that gets its pid.
    package static var hasPeerPidfd: Bool { PeerSocket.offersPidfd }

    /// Where systemd takes the uids of `DynamicUser=` from.
    private static let lendableUIDs: ClosedRange<UInt32> = 61_184...65_519

    private let settings: Settings
    private let usesPidfd: Bool
    private let cgroupRoot: [String]
    /// The uid that the kernel reports for every user who has none in the daemon's user namespace.
    private let overflowUID: UInt32?

    package init(settings: Settings) throws {
        try self.init(settings: settings, usesPidfd: Self.hasPeerPidfd)
    }

    init(settings: Settings, usesPidfd: Bool) throws(SystemError) {
        let own = try ProcessFolder(path: "/proc/self")
        // In another namespace's /proc, a caller's pid would name some other process.
        guard try own.ids().pids.count <= 1 else {
            throw SystemError("identify callers with a /proc that belongs to another PID namespace", code: EXDEV)
        }
        self.settings = settings
        self.usesPidfd = usesPidfd
        cgroupRoot = ControlGroup.systemRoot()
        let mapsEveryone = try own.readIfPresent("uid_map").map { Self.numbers(in: $0).last == .max } ?? true
        let overflow = try? Files.read("/proc/sys/kernel/overflowuid", limit: 64)
        overflowUID = mapsEveryone ? nil : overflow.flatMap { Self.numbers(in: $0).first } ?? 65_534
    }

    /// Throws `PermissionDenied` if the facts cannot be had, or `CallerExited` if that is because the process has gone.
    package func identify(_ socket: Descriptor) throws -> any Peer {
        do {
            return Connected(facts: try facts(of: socket), settings: settings)
        } catch Refusal.exited {
            throw CallerExited(uid: try UnixSocket.credentials(of: socket).uid, refusal: Refusal.exited.error)
        } catch let refusal as Refusal {
            throw refusal.error
        } catch {
            throw Refusal.unreadable("\(error)").error
        }
    }

    private func facts(of socket: Descriptor) throws -> CallerFacts {
        let peer = try UnixSocket.credentials(of: socket)
        guard peer.pid > 0 else { throw Refusal.outsideNamespace }
        guard peer.uid != overflowUID else { throw Refusal.unmappedUser }
        do {
            return try facts(of: socket, peer)
        } catch let error as SystemError {
            // Signal 0 sends nothing. It tells a process that has gone from one that /proc hides.
            throw kill(peer.pid, 0) == -1 && errno == ESRCH ? Refusal.exited : error
        }
    }

    private func facts(of socket: Descriptor, _ peer: UnixSocket.Credentials) throws -> CallerFacts {
        let pidfd = usesPidfd ? try PeerSocket.pidfd(of: socket) : nil
        let process = try ProcessFolder(pid: peer.pid)
        let uidKind = try Self.uidKind(of: peer.uid)
        let listing = try process.readIfPresent("cgroup") ?? []
        let ids = try process.ids()
        // This is read last, because cgroup v1 shows a process that has begun to exit at the top of the tree.
        guard let stat = ProcessStat(try process.read("stat")) else {
            throw Refusal.unreadable("/proc/\(peer.pid)/stat is malformed")
        }
        guard !stat.isExiting else { throw Refusal.exited }
        if let pidfd {
            // The peer still lives, so the pid was its own all the while.
            guard !pidfd.canBeRead else { throw Refusal.exited }
        } else {
            guard ids.uids.contains(peer.uid) else { throw Refusal.changedUser }
        }
        return CallerFacts(
            uid: peer.uid, uidKind: uidKind, groups: try [peer.gid] + PeerSocket.groups(of: socket),
            label: try PeerSocket.label(of: socket), cgroup: ControlGroup(listing: listing, root: cgroupRoot),
            isSandboxed: ids.pids.count > 1, pid: peer.pid, startTime: stat.startTime, chosenName: stat.name)
    }

    /// The range alone does not tell: directories give such uids to people, whose jobs may all run in one service.
    private static func uidKind(of uid: UInt32) throws(SystemError) -> CallerFacts.UIDKind {
        // systemd holds a lock on this file for as long as the loan lasts.
        if access("/run/systemd/dynamic-uid/\(uid)", F_OK) == 0 { return .lent }
        guard lendableUIDs.contains(uid) else { return .permanent }
        return try Accounts.isPermanent(uid) ? .permanent : .lendable
    }

    private static func numbers(in bytes: [UInt8]) -> [UInt32] {
        String(decoding: bytes, as: UTF8.self).split(whereSeparator: \.isWhitespace).compactMap { UInt32($0) }
    }
}

private final class Connected: Peer {
    private let facts: CallerFacts
    private let settings: Settings
    private let known: Guarded<(edition: Int, caller: Caller)?> = Guarded(nil)

    init(facts: CallerFacts, settings: Settings) {
        self.facts = facts
        self.settings = settings
    }

    func caller() throws -> Caller {
        let edition = settings.edition
        if let caller = known.withLock({ $0?.edition == edition ? $0?.caller : nil }) { return caller }
        do {
            let caller = try facts.caller(under: settings.current)
            known.withLock { $0 = (edition, caller) }
            return caller
        } catch {
            throw error.error
        }
    }
}
