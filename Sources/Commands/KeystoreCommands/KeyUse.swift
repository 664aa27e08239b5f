import CommandKit
import KeystoreAPI
import KeystoreClient
import SecretMemory

/// One use of a key by this command, with what its gates ask of the user.
///
/// Commands make this before they read their input, so that a missing secret fails at once, and perform it afterwards,
/// so that two commands in a pipeline do not ask at the same time.
package struct KeyUse {
    package static let options: [Option] = [.pinFile, .passcodeFile, .reason]

    private let alias: String
    private let reason: String?
    private var pin: SecretSource?
    private var prompts: OwnPrompts?

    /// With `passesGates` false, nothing is asked.
    package init(of key: Key, in keystore: Keystore, _ invocation: Invocation, passesGates: Bool = true) throws {
        alias = key.alias
        reason = invocation[.reason]
        guard passesGates, !key.invalidated else { return }
        if key.policy.pinAttempts != nil {
            pin = try SecretSource(.pinFile, in: invocation, for: "the PIN of the key '\(key.alias)'")
        }
        guard key.policy.mayPrompt else { return }
        prompts = try OwnPrompts(keystore, invocation)
    }

    package var mayAsk: Bool { pin != nil || prompts?.canAnswer == true }

    /// Makes the call, with the PIN and the reason, and answers the prompts that it opens.
    package func perform<Value: Sendable>(_ call: @escaping @Sendable (SecretBytes?, String?) throws -> Value) throws
        -> Value
    {
        let pin = try pin?.read("PIN of the key '\(alias)'")
        guard let prompts else { return try call(pin, reason) }
        return try prompts.answering { [reason] in try call(pin, reason) }
    }
}

extension Keystore {
    /// Refuses a key of another purpose before any input is read or any secret asked for. An invalidated key's purpose
    /// may be unknown, and using it gives the better error.
    package func key(_ alias: String, for purpose: Purpose) throws(KeystoreError) -> Key {
        let key = try key(alias)
        guard key.purpose == purpose || key.invalidated else { throw .wrongPurpose(alias: alias) }
        return key
    }
}
