internal import CPAM
import Glibc
import KeystorePOSIX
import SecretMemory

/// A PAM handle, for the length of one call from libpam. It only reads what other modules have asked for.
struct Transaction {
    let handle: OpaquePointer

    /// The name as bytes, since two names that are equal as `String`s can be two accounts.
    var userName: [UInt8]? { text(of: PAM_USER).map(Array.init) }

    /// Not available inside `pam_end`.
    var uid: uid_t? {
        guard let name = text(of: PAM_USER)?.baseAddress else { return nil }
        return pam_modutil_getpwnam(handle, name.assumingMemoryBound(to: CChar.self))?.pointee.pw_uid
    }

    /// Whether the password may have been typed away from the user's screen: on another host, or for a privileged
    /// program that some process has started, such as su or chsh. Some screen lockers name localhost and their own user.
    var isRemote: Bool {
        func value(_ item: Int32) -> String { text(of: item).map { String(decoding: $0, as: UTF8.self) } ?? "" }
        guard ["", "localhost"].contains(value(PAM_RHOST)), value(PAM_TTY) != "ssh" else { return true }
        let isAsked = !value(PAM_RUSER).isEmpty || !value(PAM_RHOST).isEmpty || getuid() != 0 && value(PAM_TTY).isEmpty
        return geteuid() == 0 && isAsked
    }

    /// The password that was typed to log in or, during a change, the new one.
    var password: SecretBytes? { secret(PAM_AUTHTOK) }

    var oldPassword: SecretBytes? { secret(PAM_OLDAUTHTOK) }

    func log(_ priority: Int32, _ message: String) { shim_pam_syslog(handle, priority, message.printable) }

    func tell(_ message: String) { shim_pam_info(handle, message.printable) }

    private func secret(_ item: Int32) -> SecretBytes? {
        guard let bytes = text(of: item), !bytes.isEmpty else { return nil }
        return SecretBytes(joining: bytes)
    }

    /// libpam's own copy. A NUL follows it.
    private func text(of item: Int32) -> UnsafeRawBufferPointer? {
        var value: UnsafeRawPointer?
        guard pam_get_item(handle, item, &value) == PAM_SUCCESS, let value else { return nil }
        return UnsafeRawBufferPointer(start: value, count: strlen(value.assumingMemoryBound(to: CChar.self)))
    }
}
