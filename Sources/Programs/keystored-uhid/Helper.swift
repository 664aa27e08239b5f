import CommandKit
import Glibc
import KeystoreAPI
import KeystorePOSIX

/// Gives each user who connects one FIDO device, and relays its reports. It never waits on a connection.
@main
struct Helper {
    private static let idleTime: Duration = .seconds(30)
    private static let program: Program = Program(
        version: Release.version,
        root: Command(
            "keystored-uhid", summary: "Give a user the security key through which browsers reach their passkeys",
            discussion: [
                "Whoever holds /dev/uhid can make a keyboard, so only root has it. This helper makes one FIDO device "
                    + "for each user who runs 'keystorectl passkeys serve', and passes reports between the two.",
                "The unit keystored-uhid.socket starts it on demand, and it exits when idle.",
            ],
            examples: [Example("Let no user have such a device", "systemctl mask --now keystored-uhid.socket")]))

    private let listener: Descriptor
    private var devices: [uid_t: Device] = [:]

    static func main() {
        _ = program.readCommandLineOrExit()
        do {
            guard let listener = try ActivatedSocket.take(.packets) else {
                program.exit(.usage, "there is no socket to listen on.", nextStep: "Start keystored-uhid.socket.")
            }
            var helper = Helper(listener: listener)
            while try helper.serveOnce() {}
        } catch {
            program.exit(.failed, "\(error).", nextStep: "Start it through keystored-uhid.socket.")
        }
    }

    /// Returns false once it has been idle for long enough.
    private mutating func serveOnce() throws(SystemError) -> Bool {
        devices = devices.filter { $0.value.end.map { $0 > Clocks.monotonic } ?? true }
        var sources: [(descriptor: Descriptor, relay: () -> Void)] = []
        for device in devices.values {
            sources.append((device.kernel, device.relayFromKernel))
            if let socket = device.authenticator { sources.append((socket, device.relayFromAuthenticator)) }
        }
        let deadline = devices.isEmpty ? Clocks.monotonic + Self.idleTime : devices.values.compactMap(\.end).min()
        let ready = try Poll.wait(for: (sources.map(\.descriptor) + [listener]).map { ($0, .input) }, until: deadline)
        for (source, isReady) in zip(sources, ready) where isReady { source.relay() }
        guard ready.last == true else { return !devices.isEmpty }
        guard let socket = UnixSocket.acceptIfAble(on: listener) else { return true }
        do {
            UnixSocket.offer([try admit(socket).rawValue], on: socket)
        } catch {
            Self.program.tell("\(error).")
            UnixSocket.offer([UHIDRelay.Greeting.failed.rawValue], on: socket)
        }
        return true
    }

    private mutating func admit(_ socket: Descriptor) throws(SystemError) -> UHIDRelay.Greeting {
        let uid = try UnixSocket.credentials(of: socket).uid
        if let device = devices[uid] {
            guard device.authenticator.map(UnixSocket.hasEnded) ?? true else { return .taken }
        } else {
            // One user's containers have thousands of uids, with which to use up the devices.
            guard getpwuid(uid) != nil else { return .unknownUser }
            guard devices.count < UHIDRelay.maxDevices else { return .full }
            devices[uid] = try Device(for: uid)
        }
        devices[uid]?.authenticator = socket
        return .ready
    }
}
