internal import CKeystoreShim
import Glibc
import KeystorePOSIX
import KeystorePolicyFiles

/// What the kernel recorded of the peer when it connected, beyond its ids.
enum PeerSocket {
    /// Only a kernel that does not know the option counts as lacking it, so no passing failure weakens identification.
    static let offersPidfd: Bool = {
        guard let ends = try? UnixSocket.pair(named: "a socket") else { return true }
        defer { withExtendedLifetime(ends) {} }
        do throws(SystemError) {
            _ = try pidfd(of: ends.0)
            return true
        } catch {
            return error.code != ENOPROTOOPT
        }
    }()

    static func pidfd(of socket: Descriptor) throws(SystemError) -> Descriptor {
        Descriptor(owning: try systemCall("get the caller's pidfd") { shim_peer_pidfd(socket.number) }, name: "pidfd")
    }

    /// The supplementary groups.
    static func groups(of socket: Descriptor) throws(SystemError) -> [UInt32] {
        try option("groups") { shim_peer_groups(socket.number, $0, $1) }
    }

    /// Nil where no security module labels processes.
    static func label(of socket: Descriptor) throws(SystemError) -> String? {
        do {
            return SecurityLabel.read(try option("security label") { shim_peer_label(socket.number, $0, $1) })
        } catch {
            guard error.code == ENOPROTOOPT else { throw error }
            return nil
        }
    }

    private static func option<Element: FixedWidthInteger>(
        _ name: String, _ get: (UnsafeMutableRawPointer?, UnsafeMutablePointer<UInt32>) -> Int32
    ) throws(SystemError) -> [Element] {
        var size: UInt32 = 256
        while true {
            let offered = size
            var elements = [Element](repeating: 0, count: Int(size) / MemoryLayout<Element>.size + 1)
            do {
                try systemCall("read the caller's \(name)") {
                    elements.withUnsafeMutableBytes { get($0.baseAddress, &size) }
                }
                return Array(elements.prefix(Int(size) / MemoryLayout<Element>.size))
            } catch {
                guard error.code == ERANGE, size > offered else { throw error }
            }
        }
    }
}
