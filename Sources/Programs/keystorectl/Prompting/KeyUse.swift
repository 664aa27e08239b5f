import CommandKit
import KeystoreAPI
import KeystoreClient
import POSIX
import SecretMemory

/// One use of a key by this command, with what its gates ask of the user.
///
/// Commands make this before they read their input, so that a missing secret fails at once, and perform it afterwards,
/// so that two commands in a pipeline do not ask at the same time.
struct KeyUse {
    static let options: [Option] = [.pinFile, .passcodeFile, .reason]

    private let keystore: Keystore
    private let alias: String
    private let reason: String?
    private var pin: SecretSource?
    /// What answers this process's prompts. Without it they are left to a running prompter.
    private var passcode: SecretSource?

    /// With `passesGates` false, nothing is asked.
    init(of key: Key, in keystore: Keystore, _ invocation: Invocation, passesGates: Bool = true) throws {
        (self.keystore, alias, reason) = (keystore, key.alias, invocation[.reason])
        guard passesGates, !key.invalidated else { return }
        if key.policy.pinAttempts != nil {
            pin = try SecretSource(.pinFile, in: invocation, for: "the PIN of the key '\(key.alias)'")
        }
        guard key.policy.accessibility != .always || key.policy.authentication != nil else { return }
        passcode = try SecretSource(ifAny: .passcodeFile, in: invocation)
        if case .terminal(let terminal) = passcode, !terminal.isInForeground { passcode = nil }
    }

    var mayAsk: Bool { pin != nil || passcode != nil }

    /// Makes the call, with the PIN and the reason, and answers the prompts that it opens.
    func perform<Value: Sendable>(_ call: @escaping @Sendable (SecretBytes?, String?) throws -> Value) throws -> Value {
        let pin: SecretBytes? = try pin?.read("PIN of the key '\(alias)'")
        guard let passcode: SecretSource, let watch: Watch<PromptEvent> = try watchOwnPrompts() else {
            return try call(pin, reason)
        }
        defer { watch.cancel() }
        let queue: PromptQueue = try PromptQueue(reading: watch)
        let outcome: Monitor<Result<Value, any Error>?> = Monitor(nil)
        try Threads.spawnWithoutSignals { [reason] in
            let result: Result<Value, any Error> = Result { try call(pin, reason) }
            outcome.change { $0 = result }
            watch.cancel()
        }
        while let entry: PromptQueue.Entry = try queue.next() {
            do {
                try answer(entry, from: passcode)
            } catch {
                try? keystore.refusePrompt(entry.prompt.id)
                watch.cancel()
                // Another method may have approved meanwhile. If not, this error says more than the call's.
                guard case .success(let value) = outcome.wait(for: { $0 }) else { throw error }
                return value
            }
        }
        return try outcome.wait { $0 }.get()
    }

    /// Nil for a caller that may not answer prompts, such as an app.
    private func watchOwnPrompts() throws(KeystoreError) -> Watch<PromptEvent>? {
        do {
            return try keystore.watchPrompts(ownCallsOnly: true)
        } catch {
            switch error {
            case .permissionDenied, .unsupported: return nil
            default: throw error
            }
        }
    }

    private func answer(_ entry: PromptQueue.Entry, from source: SecretSource) throws {
        switch source {
        case .terminal(let terminal):
            try terminal.serve(entry, through: keystore)
        case .file(let passcode) where entry.prompt.methods.contains(.passcode):
            do {
                try keystore.answerPrompt(entry.prompt.id, passcode: passcode)
            } catch {
                guard case .promptNotFound = error else { throw error }
            }
        case .file where entry.prompt.methods.contains(.fingerprint):
            for line: String in Question(prompt: entry.prompt, asksForPasscode: false).lines {
                Keystorectl.program.tell(line)
            }
        case .file: break
        }
    }
}

extension Keystore {
    /// Refuses a key of another purpose before any input is read or any secret asked for. An invalidated key's purpose
    /// may be unknown, and using it gives the better error.
    func key(_ alias: String, for purpose: Purpose) throws(KeystoreError) -> Key {
        let key: Key = try key(alias)
        guard key.purpose == purpose || key.invalidated else { throw .wrongPurpose(alias: alias) }
        return key
    }
}
