internal import CKeystoreShim
import Glibc

package enum ProcessHardening {
    /// Keeps a service's memory from debuggers, from `/proc` and from core files, and its files from other users.
    package static func apply() throws(SystemError) {
        try systemCall("forbid dumps of its memory") { shim_forbid_dumps() }
        try systemCall("raise its limit on open files") { shim_raise_descriptor_limit() }
        umask(0o077)
        signal(SIGPIPE, SIG_IGN)
        // A limit on file size then fails one write instead of ending the service.
        signal(SIGXFSZ, SIG_IGN)
    }
}
