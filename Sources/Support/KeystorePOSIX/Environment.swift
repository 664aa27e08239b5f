internal import CKeystoreShim

package enum Environment {
    /// A variable's value. Nil when it is unset or empty, and always in a setuid program.
    package static func value(of name: String) -> String? {
        guard let value = shim_secure_getenv(name), value.pointee != 0 else { return nil }
        return String(cString: value)
    }

    /// An `XDG_` variable's folder. Their specification has a relative path ignored.
    package static func folder(_ name: String) -> String? { value(of: name).flatMap { $0.hasPrefix("/") ? $0 : nil } }
}
