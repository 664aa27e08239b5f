import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystorePOSIX

/// Answers the prompts that this process's own calls open, from `--passcode-file` or else on the terminal. With
/// neither, they are left to a running prompter.
package struct OwnPrompts {
    private let keystore: Keystore
    private let invocation: Invocation
    private var passcode: SecretSource?

    /// Reads the file, if there is one, and asks nothing yet.
    package init(_ keystore: Keystore, _ invocation: Invocation) throws {
        self.keystore = keystore
        self.invocation = invocation
        passcode = try SecretSource(ifAny: .passcodeFile, in: invocation)
        if case .terminal(let terminal) = passcode, !terminal.isInForeground { passcode = nil }
    }

    var canAnswer: Bool { passcode != nil }

    /// Runs `work`, which may make any number of calls, on another thread while this one answers. After a prompt
    /// that could not be answered, it answers no further one.
    package func answering<Value: Sendable>(_ work: @escaping @Sendable () throws -> Value) throws -> Value {
        guard let passcode, let watch = try watchOwnPrompts() else {
            return try work()
        }
        defer { watch.cancel() }
        let queue = try PromptQueue(reading: watch, notifies: false)
        let outcome: Monitor<Result<Value, any Error>?> = Monitor(nil)
        try Threads.spawnWithoutSignals {
            let result = Result(catching: work)
            outcome.change { $0 = result }
            watch.cancel()
        }
        while let entry = try queue.next() {
            do {
                if try !answer(entry, from: passcode) { watch.cancel() }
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
            return try keystore.watchPrompts(ownCallsOnly: true, notices: true)
        } catch {
            switch error {
            case .permissionDenied, .unsupported: return nil
            default: throw error
            }
        }
    }

    /// False if no prompter can answer it. The daemon then waits only for as long as this process watches.
    private func answer(_ entry: PromptQueue.Entry, from source: SecretSource) throws -> Bool {
        switch source {
        case .terminal(let terminal):
            try terminal.serve(entry, through: keystore, in: invocation)
        case .file(let passcode) where entry.prompt.methods.contains(.passcode):
            do {
                try keystore.answerPrompt(entry.prompt.id, passcode: passcode)
            } catch {
                guard case .promptNotFound = error else { throw error }
            }
        case .file where entry.prompt.methods.contains(.fingerprint):
            for line in entry.wording(asking: .finger).plainLines {
                invocation.tell(line)
            }
        // Presence is a person's yes, which no file can give.
        case .file where entry.prompt.methods.contains(.presence): return try keystore.userState().hasPrompter
        case .file: break
        }
        return true
    }
}
