import Foundation
import KeystorePOSIX
import OfflineVault
import TestSupport
import Testing

/// The keystored that was built with these tests, on a store of its own, and away from the machine's TPM and bus.
final class PrivateDaemon {
    let folder: TemporaryFolder
    private let process = Process()

    var socket: String { folder.path + "/socket" }

    init() throws {
        folder = try TemporaryFolder()
        process.executableURL = try #require(Bundle.main.executableURL).deletingLastPathComponent()
            .appendingPathComponent("keystored")
        process.arguments = [
            "--socket", socket, "--state-dir", folder.path + "/state", "--backend", "file", "--tcti",
            "swtpm:path=\(folder.path)/no-tpm", "--policy-dir", folder.path, "--prints-socket",
            folder.path + "/no-prints",
        ]
        process.environment = ["DBUS_SYSTEM_BUS_ADDRESS": "unix:path=\(folder.path)/no-bus"]
        process.standardError = FileHandle.nullDevice
        try process.run()
        try #require(eventually { (try? Keystore.connect(socket: socket).status()) != nil })
    }

    deinit { stop() }

    func stop() { if process.isRunning { kill(process.processIdentifier, SIGKILL) } }
}

/// Polls for a state that announces itself in no other way. Only a hang gives false.
func eventually(_ condition: () -> Bool) -> Bool {
    let end = Clocks.monotonic + .seconds(60)
    while !condition() {
        guard Clocks.monotonic < end else { return false }
        Clocks.sleep(for: .milliseconds(5))
    }
    return true
}
