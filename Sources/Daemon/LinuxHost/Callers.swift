import KeystoreCore
import POSIX

package enum Callers {
    /// Who connected, by the kernel's word.
    package static func identify(_ socket: Descriptor) throws -> Caller {
        let peer: UnixSocket.Credentials = try UnixSocket.credentials(of: socket)
        return Caller(
            owner: .user(peer.uid), uid: peer.uid, pid: peer.pid, startTime: nil, description: "pid \(peer.pid)")
    }
}
