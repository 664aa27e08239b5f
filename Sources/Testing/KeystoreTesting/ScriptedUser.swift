import KeystoreClient
import KeystorePOSIX

/// The answers to give, and those given. The prompter, the reader and polkit may all ask about one prompt.
final class Script: Sendable {
    private struct State {
        var coming: [TestKeystore.Answer] = [.refuse]
        var given: [(prompt: Prompt, answer: TestKeystore.Answer)] = []
    }

    private let state: Guarded<State> = Guarded(State())

    var prompts: [Prompt] { state.withLock { $0.given.map(\.prompt) } }

    func replace(with answers: [TestKeystore.Answer]) { state.withLock { $0.coming = answers } }

    func answer(to prompt: Prompt) -> TestKeystore.Answer {
        state.withLock { state in
            if let earlier = state.given.last(where: { $0.prompt.id == prompt.id }) { return earlier.answer }
            let answer = state.coming.count > 1 ? state.coming.removeFirst() : state.coming.first ?? .refuse
            state.given.append((prompt, answer))
            return answer
        }
    }
}

/// A prompter that follows a script, until its keystore stops. It has no more rights than any other.
struct ScriptedUser: Sendable {
    let keystore: Keystore
    let passcode: SecretBytes?
    let script: Script

    init(_ keystore: Keystore, _ passcode: SecretBytes?, _ script: Script) throws {
        self.keystore = keystore
        self.passcode = passcode
        self.script = script
        if let passcode { _ = try keystore.setPasscode(passcode) }
        let watch = try keystore.watchPrompts()
        try Threads.spawn { [self] in
            while let event = try? watch.next() {
                // An answer that fails must not leave the test waiting. The prompt may also have ended.
                if case .opened(let prompt) = event, (try? answer(prompt)) == nil {
                    try? keystore.refusePrompt(prompt.id)
                }
            }
        }
    }

    private func answer(_ prompt: Prompt) throws(KeystoreError) {
        switch script.answer(to: prompt) {
        case .ignore: break
        case .refuse: try keystore.refusePrompt(prompt.id)
        case .approve:
            // The stand-ins for these approve by themselves.
            if prompt.methods.contains(.fingerprint) || prompt.methods.contains(.polkit) { return }
            if prompt.methods.contains(.presence) { return try keystore.approvePrompt(prompt.id) }
            guard let passcode else { throw .passcodeNotSet }
            try keystore.answerPrompt(prompt.id, passcode: passcode)
        }
    }
}
