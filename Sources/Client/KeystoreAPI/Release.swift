/// Names that all programs share.
package enum Release {
    package static let version: String = "0.2.0"
    package static let systemSocket: String = "/run/keystored/socket"
    package static let systemState: String = "/var/lib/keystored"
    /// What `Purge` takes for the stores that a reset has replaced.
    package static let setAside: String = "set-aside"
    /// Relative to `$XDG_RUNTIME_DIR`.
    package static let userSocket: String = "keystored/socket"
}
