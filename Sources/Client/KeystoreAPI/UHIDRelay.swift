/// What `keystored-uhid` and the passkey authenticator agree on.
///
/// They talk in packets. The helper's first is a `Greeting`. After it, each is one HID report, or `closed`.
package enum UHIDRelay {
    package enum Greeting: UInt8, Sendable {
        case ready, taken, full, unknownUser, failed
    }

    /// Outside the daemon's folder, which a sandbox may be given.
    package static let socket: String = "/run/keystored-uhid/socket"
    package static let reportSize: Int = 64
    /// The helper's word that the last program has closed the device.
    package static let closed: [UInt8] = [0xFF]
    /// The device's `HID_PHYS`, by which the udev rule knows it. Its `HID_UNIQ` is its user's uid.
    package static let mark: String = "keystored"
    /// Half of the kernel's 64 hidraw nodes, so that real devices still get one.
    package static let maxDevices: Int = 32
}
