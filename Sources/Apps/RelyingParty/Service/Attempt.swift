import KeystoreAttestation
import KeystoreDeviceAuthn

/// Why a login is refused. Only the log tells these apart.
enum Objection: String, Error {
    case malformed, disabled, suspended
    case unknownMethod = "unknown_method"
    case unknownIdentity = "unknown_identity"
    case otherIdentity = "other_identity"
    case noPassword = "no_password"
    case hasPassword = "has_password"
    case wrongPassword = "wrong_password"
    case wrongInvitation = "wrong_invitation"
    case unknownKey = "unknown_key"
    case removedKey = "removed_key"
    case lockedKey = "locked_key"
    case untrustedKey = "untrusted_key"
    case notFirstFactor = "not_first_factor"
    case badSignature = "bad_signature"
    case wrongPIN = "wrong_pin"
    case noMachine = "no_machine"
    case machineNotListed = "machine_not_listed"
    case machineRevoked = "machine_revoked"
}

/// The log's line for one login or enrolment, filled in as its facts become known.
///
/// Its fields have no room for what a user typed, which may be a password.
final class Attempt {
    private let method: Method?
    var identity: UUID?
    var key: KeyID?
    var machine: MachineID?
    /// Nil unless it is refused.
    var cause: String?

    init(_ method: Method?, by identity: UUID?, cause: String? = nil) {
        self.method = method
        self.identity = identity
        self.cause = cause
    }

    var result: String { cause == nil ? "accepted" : "refused" }

    func note(_ key: DeviceKey) {
        identity = key.identity ?? identity
        self.key = key.id
        machine = key.machine
    }

    fileprivate func line(_ action: String, from address: IPAddress?) -> String {
        let facts = [
            ("address", address?.description), ("method", method?.rawValue), ("identity", identity?.text),
            ("key", key?.text), ("machine", machine?.text), ("cause", cause),
        ]
        return ([action, result] + facts.compactMap { name, value in value.map { "\(name)=\($0)" } })
            .joined(separator: " ")
    }
}

extension Exchange {
    func log(_ action: String, _ attempt: Attempt) { service.log(attempt.line(action, from: client)) }

    /// Writes the line, however `work` ends.
    func logging<Result>(_ action: String, _ attempt: Attempt, _ work: () throws -> Result) throws -> Result {
        defer { log(action, attempt) }
        do {
            return try work()
        } catch {
            attempt.cause = (error as? FlowMessage)?.code ?? (error as? APIError)?.code ?? "server_failed"
            throw error
        }
    }
}
