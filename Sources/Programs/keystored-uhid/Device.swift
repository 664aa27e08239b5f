internal import CUHID
import Glibc
import KeystoreAPI
import KeystorePOSIX

/// One user's FIDO device, and the connection to the authenticator that plays it.
///
/// It outlives a connection that ends within `shortestLife`, and the user's next connection takes it over. So nobody can
/// make devices faster than udev handles them.
final class Device {
    private static let shortestLife: Duration = .seconds(2)
    /// The usage page 0xF1D0, with one report of 64 bytes each way. The kernel makes no input device of it.
    private static let reportDescriptor: [UInt8] = [
        0x06, 0xD0, 0xF1, 0x09, 0x01, 0xA1, 0x01,
        0x09, 0x20, 0x15, 0x00, 0x26, 0xFF, 0x00, 0x75, 0x08, 0x95, 0x40, 0x81, 0x02,
        0x09, 0x21, 0x15, 0x00, 0x26, 0xFF, 0x00, 0x75, 0x08, 0x95, 0x40, 0x91, 0x02,
        0xC0,
    ]

    let kernel: Descriptor
    var authenticator: Descriptor?
    private let earliestEnd: Duration = Clocks.monotonic + Device.shortestLife

    /// When it is to be removed. Nil while it has an authenticator.
    var end: Duration? { authenticator == nil ? earliestEnd : nil }

    init(for uid: uid_t) throws(SystemError) {
        let kernel = try Descriptor(opening: "/dev/uhid", flags: O_RDWR | O_NONBLOCK)
        try systemCall("make a device") {
            uhid_create(
                kernel.number, "keystored passkeys", UHIDRelay.mark, String(uid), Self.reportDescriptor,
                Self.reportDescriptor.count)
        }
        self.kernel = kernel
    }

    /// Passes on all that the kernel holds, since it drops what comes while 31 events wait.
    func relayFromKernel() {
        var report = [UInt8](repeating: 0, count: UHIDRelay.reportSize)
        for _ in 0..<64 {
            switch Int(uhid_next(kernel.number, &report, UHIDRelay.reportSize)) {
            case UHID_NEXT_NOTHING: break
            case UHID_NEXT_REPORT: tell(report)
            case UHID_NEXT_CLOSED: tell(UHIDRelay.closed)
            default: return
            }
        }
    }

    func relayFromAuthenticator() {
        guard let authenticator,
            let packet = UnixSocket.receivePacket(on: authenticator, limit: UHIDRelay.reportSize + 1)
        else {
            authenticator = nil
            return
        }
        // This fails only while the kernel is still starting the device, which no program has opened then.
        if packet.count == UHIDRelay.reportSize { uhid_send(kernel.number, packet, packet.count) }
    }

    private func tell(_ packet: [UInt8]) {
        if let authenticator { UnixSocket.offer(packet, on: authenticator) }
    }
}
