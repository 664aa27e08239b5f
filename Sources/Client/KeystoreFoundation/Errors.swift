import FoundationEssentials
import KeystoreAppAPI
@_exported import KeystoreClient

extension KeystoreError: LocalizedError {
    /// The same words as `description`, in English.
    public var errorDescription: String? { description }
}

extension DeviceBindingError: LocalizedError {
    /// The same words as `description`, in English.
    public var errorDescription: String? { description }
}

extension VaultError: LocalizedError {
    /// The same words as `description`, in English.
    public var errorDescription: String? { description }
}

extension SealedStreamError: LocalizedError {
    /// The same words as `description`, in English.
    public var errorDescription: String? { description }
}
