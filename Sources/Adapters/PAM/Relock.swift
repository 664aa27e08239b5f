internal import CPAM
import Glibc
import KeystoreAPI
import KeystoreClient
import KeystorePOSIX

/// Locks again what a remote login has unlocked, when its session closes or else when its transaction ends.
final class Relock {
    private static let name: String = "pam_keystored.relock"
    private static let timeout: Duration = .seconds(1)

    private let uid: uid_t
    private let options: Options
    private var isArmed: Bool = true

    init(uid: uid_t, options: Options) {
        self.uid = uid
        self.options = options
    }

    /// Leaves it with the PAM handle. Returns false if that takes no more data.
    func arm(in transaction: Transaction) -> Bool {
        let relock = Unmanaged.passRetained(self)
        let status = pam_set_data(transaction.handle, Self.name, relock.toOpaque()) { handle, data, status in
            guard let data else { return }
            let relock = Unmanaged<Relock>.fromOpaque(data).takeRetainedValue()
            // With PAM_DATA_SILENT it is a forked child that ends its copy of the transaction.
            if status & PAM_DATA_SILENT == 0, let handle { relock.lock(in: Transaction(handle: handle)) }
        }
        if status != PAM_SUCCESS { relock.release() }
        return status == PAM_SUCCESS
    }

    /// Replacing the data runs its clean-up.
    static func fire(in transaction: Transaction) { pam_set_data(transaction.handle, name, nil, nil) }

    /// Has it do nothing after all.
    func disarm() { isArmed = false }

    private func lock(in transaction: Transaction) {
        guard isArmed else { return }
        do {
            try Keystore.connect(socket: options.socket, by: Clocks.monotonic + Self.timeout).lock(uid: uid)
        } catch {
            transaction.log(LOG_NOTICE, "uid \(uid) may still be unlocked: \(error)")
        }
    }
}
