import KeystorePOSIX

/// What a process's place in the cgroup tree says of it.
///
/// systemd's tree is slices, then a unit. Only root makes those, but whatever lies below a unit may be that unit's own
/// work, under any name. So the first unit on the path is the one that counts. The exception is a user's service
/// manager, whose tree has the same shape and holds that user's apps.
package struct ControlGroup: Equatable, Sendable {
    /// The system service that the process is part of. A user's service manager is none.
    package private(set) var service: String?
    /// The app that a service manager runs it as.
    package private(set) var app: String?
    /// The outermost app that is named anywhere on the path, even where a process could have written the name itself.
    package private(set) var claimedApp: String?
    /// The names on a path that lies outside this system's tree, where a unit cannot be told from its namesakes.
    package private(set) var foreignNames: [String] = []

    /// `listing` is the text of `/proc/PID/cgroup`, and `root` the top of this system's tree.
    package init(listing: [UInt8], root: [String]) {
        let path = Self.path(in: listing)
        claimedApp = path.lazy.compactMap(AppID.of(unit:)).first
        guard path.starts(with: root), !path.contains("..") else {
            foreignNames = path
            return
        }
        var rest = path.dropFirst(root.count).drop(while: Self.isSlice)
        if let unit = rest.first, unit.hasSuffix(".service") {
            if Self.isUserManager(unit) { rest = rest.dropFirst().drop(while: Self.isSlice) } else { service = unit }
        }
        app = rest.first.flatMap(AppID.of(unit:))
    }

    /// The top of this system's tree. In a container without a cgroup namespace it is not the top of the kernel's.
    package static func systemRoot() -> [String] {
        root(initListing: (try? ProcessFolder(pid: 1).read("cgroup")) ?? [])
    }

    /// systemd keeps itself in `init.scope`, directly below its top.
    package static func root(initListing: [UInt8]) -> [String] {
        let path = path(in: initListing)
        return path.last == "init.scope" && !path.contains("..") ? Array(path.dropLast()) : []
    }

    static func isUserManager(_ unit: String) -> Bool { unit.hasPrefix("user@") && unit.hasSuffix(".service") }

    private static func isSlice(_ name: String) -> Bool { name.hasSuffix(".slice") }

    /// The path in the unified hierarchy, or where that is not in use, in systemd's own of cgroup v1.
    private static func path(in listing: [UInt8]) -> [String] {
        var paths: [String: [String]] = [:]
        for line in listing.split(separator: UInt8(ascii: "\n")) {
            let fields = line.split(
                separator: UInt8(ascii: ":"), maxSplits: 2, omittingEmptySubsequences: false)
            guard fields.count == 3 else { continue }
            // systemd puts an underscore before a name that could be taken for one of the kernel's files.
            paths[String(decoding: fields[1], as: UTF8.self)] = fields[2].split(separator: UInt8(ascii: "/")).map {
                String(decoding: $0.dropFirst($0.first == UInt8(ascii: "_") ? 1 : 0), as: UTF8.self)
            }
        }
        return [paths[""], paths["name=systemd"]].compactMap(\.self).first { !$0.isEmpty } ?? []
    }
}
