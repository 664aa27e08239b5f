import Glibc
import KeystorePOSIX

/// The system's users and groups, from wherever the C library finds them.
package enum Accounts {
    static func gid(ofGroup name: String) throws(SystemError) -> UInt32? {
        try lookUp("the group '\(name)'", into: group(), by: { getgrnam_r(name, $0, $1, $2, $3) }, reading: \.gr_gid)
    }

    package static func name(of uid: UInt32) throws(SystemError) -> String? {
        try lookUp(
            "uid \(uid)", into: passwd(), by: { getpwuid_r(uid, $0, $1, $2, $3) },
            reading: { $0.pw_name.map { String(cString: $0) } ?? "" })
    }

    /// Whether the uid is someone's for good. systemd also answers for the uids that it lends to services.
    package static func isPermanent(_ uid: UInt32) throws(SystemError) -> Bool {
        try lookUp(
            "uid \(uid)", into: passwd(), by: { getpwuid_r(uid, $0, $1, $2, $3) },
            reading: { $0.pw_gecos.map { String(cString: $0) } != "Dynamic User" }) ?? false
    }

    /// The uids that can be listed. Only one thread at a time may ask.
    package static func allUIDs() -> [UInt32] {
        setpwent()
        defer { endpwent() }
        var uids: [UInt32] = []
        while let entry = getpwent() { uids.append(entry.pointee.pw_uid) }
        return uids
    }

    private typealias Query<Entry> = (
        UnsafeMutablePointer<Entry>, UnsafeMutablePointer<CChar>, Int,
        UnsafeMutablePointer<UnsafeMutablePointer<Entry>?>
    ) -> Int32

    private static func lookUp<Entry, Value>(
        _ what: String, into blank: Entry, by query: Query<Entry>, reading read: (Entry) -> Value
    ) throws(SystemError) -> Value? {
        // A group's entry lists all its members.
        for size in [1 << 12, 1 << 18, 1 << 24] {
            let strings: UnsafeMutablePointer<CChar> = .allocate(capacity: size)
            defer { strings.deallocate() }
            var entry = blank
            var found: UnsafeMutablePointer<Entry>?
            switch query(&entry, strings, size, &found) {
            case 0, ENOENT, ESRCH: return found == nil ? nil : read(entry)
            case ERANGE: continue
            case let code: throw SystemError("look up \(what)", code: code)
            }
        }
        throw SystemError("look up \(what)", code: ERANGE)
    }
}
