import Glibc
import KeystorePOSIX

/// The machine's own TPM 2.0, behind the kernel's resource manager.
package struct TPMDevice: Sendable {
    private static let node: String = "/dev/tpmrm0"
    /// Signs of a TPM 2.0: its node, its driver, and the firmware's table that declares it before there is a driver.
    private static let signs: [String] = [node, "/sys/class/tpmrm/tpmrm0", "/sys/firmware/acpi/tables/TPM2"]
    private static let bootTimeout: Duration = .seconds(30)

    package static let tcti: String = "device:\(node)"

    private let deadline: Duration = Clocks.monotonic + bootTimeout

    package init() {}

    /// A sign that cannot be examined counts as there, so that doubt never leads to the weaker backend.
    package var isDeclared: Bool {
        Self.signs.contains { path in
            if case .success(nil) = Result(catching: { try Files.status(of: path) }) { false } else { true }
        }
    }

    /// Early in a boot the driver and udev may not have got to a declared TPM yet. This waits for them, though only in
    /// the daemon's first half minute, and only while the machine is young.
    package func wait() {
        while isDeclared, access(Self.node, R_OK | W_OK) != 0, Clocks.monotonic < min(deadline, .seconds(300)) {
            Clocks.sleep(for: .milliseconds(100))
        }
    }
}
