import KeystoreCryptography
import KeystorePOSIX

/// Why evidence is not accepted.
package struct Refusal: Error, Equatable, CustomStringConvertible {
    /// Programs rely on these names.
    package enum Code: String, Sendable {
        case malformed
        case tooLarge = "too_large"
        case badSignature = "bad_signature"
        case untrustedRoot = "untrusted_root"
        case expired
        case revoked
        case revocationUnavailable = "revocation_unavailable"
        case wrongChallenge = "wrong_challenge"
        case wrongScope = "wrong_scope"
        case wrongIdentity = "wrong_identity"
        case wrongApp = "wrong_app"
        case unsuitableKey = "unsuitable_key"
        case notHardware = "not_hardware"
        case insecureBoot = "insecure_boot"
        case development
        case counter
    }

    /// Ends the detail of a check that no setting for production lifts.
    static let waiver: String = " (only insecure_allow_relaxed_attestation waives this)"

    package let code: Code
    private let detail: String

    package init(_ code: Code, _ detail: String) {
        self.code = code
        self.detail = detail
    }

    /// It may quote the evidence, so it is escaped.
    package var description: String { detail.printable }
}

/// Evidence comes from strangers, so its size is checked before anything is parsed.
package enum EvidenceLimits {
    package static let size: Int = 64 * 1024
    package static let certificates: Int = 8
    package static let tooLarge: Refusal = Refusal(.tooLarge, "the evidence is larger than \(size / 1024) KiB")

    static func check(size count: Int, certificates chain: Int = 0) throws(Refusal) {
        guard count <= size else { throw tooLarge }
        try require(chain <= certificates, .tooLarge, "the chain has more than \(certificates) certificates")
    }
}

func require(_ holds: Bool, _ code: Refusal.Code, _ detail: @autoclosure () -> String) throws(Refusal) {
    if !holds { throw Refusal(code, detail()) }
}

/// Turns any failure to parse into a refusal that names the part.
func reading<Value>(_ part: @autoclosure () -> String, _ body: () throws -> Value?) throws(Refusal) -> Value {
    do {
        if let value = try body() { return value }
    } catch {
        if let refusal = error as? Refusal { throw refusal }
    }
    throw Refusal(.malformed, "\(part()) is missing or malformed")
}

/// A hash that cannot be made refuses, as everything else that goes wrong here does.
func sha256(_ bytes: some Collection<UInt8>) throws(Refusal) -> [UInt8] {
    try reading("a hash") { try HashFunction.sha256.hash(Array(bytes)) }
}
