import Glibc
import KeystoreAPI
import KeystoreDeviceAuthn

/// How a device is to be enrolled. The defaults give a key in the TPM, with a PIN.
public struct Enrollment: Codable, Sendable {
    /// What the server is shown about the key.
    @nonexhaustive
    public enum Evidence: String, CaseIterable, Codable, Sendable {
        /// The TPM's proof that it holds the key.
        case tpm
        /// Only the daemon's word, which a development server takes.
        case x509
    }

    /// What the key will ask of its user.
    public var verification: UserVerification
    /// What lists of devices call this one.
    public var deviceName: String
    /// What the server is shown about the key.
    public var evidence: Evidence = .tpm
    /// For `platform`: any one of these approves a use.
    public var methods: [AuthenticationMethod] = [.fingerprint]
    /// In DER, leaf first, for a TPM that holds none.
    public var endorsementCertificates: [[UInt8]]?
    /// Allows a PIN without a TPM, for development. A copy of the disk then stands in for the device.
    public var insecureAllowSoftware: Bool = false
    /// Sends `add` and `delete`, for a server that knows only those names.
    public var usesLegacyFields: Bool = false

    /// The name is by default the host's.
    public init(verification: UserVerification = .pin, deviceName: String? = nil) {
        self.verification = verification
        self.deviceName = deviceName ?? Self.hostName
    }

    var policy: Policy {
        Policy(accessibility: .whenUnlocked, authentication: verification == .platform ? Authentication(methods) : nil)
    }

    private static var hostName: String {
        var name = [CChar](repeating: 0, count: 256)
        guard gethostname(&name, name.count) == 0, name[0] != 0 else { return "Linux" }
        return String(decoding: name.prefix { $0 != 0 }.map { UInt8(truncatingIfNeeded: $0) }, as: UTF8.self)
    }
}
