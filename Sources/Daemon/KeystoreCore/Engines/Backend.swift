import KeystoreAPI
import KeystoreTPMStructures
import SecretMemory

/// What keeps a store's device key. A store is bound to one backend for life.
///
/// A failure is `KeystoreError.backendUnavailable`, whose reason says what is wrong and what to do.
package protocol Backend: Sendable {
    /// Makes a device key for a new store. Any file that it needs goes into `folder`, which is empty.
    func bind(in folder: String) throws -> Binding

    /// Recovers the device key from what `bind` gave as `record`. It changes nothing, even if it fails.
    func open(_ record: [UInt8], in folder: String) throws -> Binding
}

package protocol ChipBackend: Backend {
    /// Tries all that the daemon would ask of the TPM: through the open store's `chip`, or else as a new store would.
    func examine(_ chip: (any Chip)?, _ requester: Requester, tryGuard: () throws -> Void) -> [Check]
}

/// A store's tie to its backend.
package struct Binding: Sendable {
    /// What the store keeps for `Backend.open`. It is not secret.
    package let record: [UInt8]
    package let deviceKey: SecretBytes
    package let chip: (any Chip)?

    package init(record: [UInt8], deviceKey: SecretBytes, chip: (any Chip)?) {
        self.record = record
        self.deviceKey = deviceKey
        self.chip = chip
    }
}

/// The TPM that a store is bound to.
package protocol Chip: Engine, GuardChip, AttestingChip {
    var identity: Status.TPM { get }

    /// How a key in the chip can be had all the same, as a sentence. It does not touch the chip.
    func weakness(of template: KeyTemplate, publicKey: [UInt8]?) -> String?

    /// Set once the chip turns out to be cleared or replaced, with the words for `Status.problem`. Reading it is cheap.
    var loss: String? { get }

    /// Looks at the chip, but never waits long for it, and says what is wrong.
    func probe() -> String?

    /// The present SHA-256 values of these PCRs, in rising order.
    func readPCRs(_ selection: PCRSelection, _ requester: Requester) throws -> [[UInt8]]

    /// The policy digest in the secret of a key that is bound to PCRs. It does not touch the chip.
    func pcrPolicy(of secret: SecretBytes) throws -> [UInt8]

    /// Returns once every key that has been released has left the chip, or at `deadline`.
    func finishUnloading(by deadline: Duration)

    /// Takes everything of ours out of the chip's memory.
    func close()
}

/// The secrets that the service manager hands to the daemon.
package protocol Credentials: Sendable {
    /// Nil if there is none of this name. One that cannot be read is an error.
    func credential(_ name: String) throws -> SecretBytes?
}
