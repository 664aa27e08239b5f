import KeystoreAPI
import KeystoreCore
import KeystoreTPMStructures

/// A state of the TPM that trying again does not mend.
enum Fault: Error, Equatable {
    case cleared
    case replaced
    /// The storage key has changed, and the endorsement key cannot be compared.
    case clearedOrReplaced
    /// The chip is the same, and the storage key that another program made is gone.
    case storageKeyRemoved
    case ownerPasswordNeeded
    case ownerPasswordWrong

    /// Whether the store's keys are gone with it.
    var isLoss: Bool { self != .ownerPasswordNeeded && self != .ownerPasswordWrong }

    var problem: String {
        let lost = "The store is untouched, but its keys cannot work again. To go on, \(Problem.startAgain)"
        let giveIt = "Give the password to the daemon as the credential \(StorageKeyFinder.ownerCredential)"
        return switch self {
        case .cleared: "The TPM was cleared after this store was made. \(lost)"
        case .replaced:
            "The TPM was replaced, or this store was copied from another machine. The store is untouched and works only "
                + "with its own chip. Move it back there, or \(Problem.startAgain)"
        case .clearedOrReplaced: "The TPM was cleared or replaced after this store was made. \(lost)"
        case .storageKeyRemoved:
            "The storage key at 0x81000001, which this store was made under, is gone: the TPM was cleared, or the key was "
                + "removed. Have the program that made it make it again, or \(Problem.startAgain)"
        case .ownerPasswordNeeded:
            "The TPM has an owner password, and no usable storage key at 0x81000001. \(giveIt), or make a standard "
                + "storage key (noDA, no password) at that handle."
        case .ownerPasswordWrong:
            "The TPM refused the owner password. \(giveIt), in UTF-8, and check it for typing errors and stray blanks."
        }
    }
}

extension KeystoreError {
    /// What a caller is told of a failure on the way to the TPM at `tcti`.
    init(_ error: any Error, at tcti: String) {
        switch error {
        case let fault as Fault: self = .backendUnavailable(reason: fault.problem)
        case let error as TPMError where error.isUnreachable:
            self = .backendUnavailable(
                reason:
                    "The TPM at \(tcti) cannot be reached (\(error)). Check that it is switched on in the firmware, and "
                    + "that the daemon's user may open it (the group tss).")
        case let error as TPMError where error.code == .commandCode:
            self = .unsupported(what: "this request, since the TPM lacks \(error.command)")
        case let error as TPMError where error.isCrowdedOut:
            self = .backendUnavailable(
                reason:
                    "A TPM command could not be completed (\(error)). Another program may hold a session in the TPM "
                    + "without using it, or the TPM did not answer in time; `journalctl -k` says which. Try again, and "
                    + "if this goes on, restart that program or the machine.")
        case let error as TPMError where error.isBusy:
            self = .backendUnavailable(reason: "The TPM stays busy (\(error)). Try again shortly.")
        case let error as TPMError:
            self = .backendUnavailable(
                reason: "The TPM failed (\(error)). Try again, and restart the machine if this goes on.")
        case is MalformedStructure:
            self = .backendUnavailable(reason: "The TPM gave a malformed answer. Restart the machine if this goes on.")
        default: self.init(error)
        }
    }
}
