import KeystoreAPI
import KeystorePOSIX

/// Asks the user about one call by all open methods at once, on the call's own thread. The first approval wins.
///
/// A method drops out when it gives any other verdict, and those that a prompter shows when the last prompter leaves.
final class Asking: Sendable {
    private let entry: PromptBoard.Entry
    private let user: User
    /// What the error names if nobody could be asked.
    private let wanted: [AuthenticationMethod]
    private let verdicts: Guarded<[AuthenticationMethod: Verdict]> = Guarded([:])

    init(_ entry: PromptBoard.Entry, of user: User, wanted: [AuthenticationMethod]) {
        (self.entry, self.user, self.wanted) = (entry, user, wanted)
    }

    /// `authenticators` ask by the methods other than the passcode. `isStillValid` is checked once the prompt is posted,
    /// so that a lock or a deletion either ends the prompt or is seen there.
    func ask(
        by methods: [AuthenticationMethod], through authenticators: [AuthenticationMethod: any Authenticator],
        isStillValid: () throws -> Void
    ) throws -> Approval {
        guard let prompt = try user.prompts.post(entry, offering: stillOpen(methods)) else {
            throw KeystoreError.authenticationRequired(methods: wanted)
        }
        var open: [AuthenticationMethod] = prompt.methods

        let deadline: Duration = Clocks.monotonic + Limits.promptTime
        var cancels: [AuthenticationMethod: Wakeup] = [:]
        defer { for cancel in cancels.values { cancel.raise() } }
        do {
            try isStillValid()
            for (method, authenticator) in authenticators where open.contains(method) {
                cancels[method] = try start(
                    authenticator, as: method, Question(uid: user.uid, caller: entry.request.caller, prompt: prompt))
            }
            while true {
                entry.wakeup.lower()
                open = stillOpen(open)
                for (method, cancel) in cancels where !open.contains(method) { cancel.raise() }
                if let outcome = outcome(withOpen: open, deadline: deadline) { user.prompts.end(entry, with: outcome) }
                if let outcome = user.prompts.takeOutcome(of: entry) { return try outcome.get() }
                let hangUp: [(Descriptor, Poll.Interest)] = entry.request.connection.map { [($0, .hangUp)] } ?? []
                _ = try Poll.wait(for: [(entry.wakeup.descriptor, .input)] + hangUp, until: deadline)
            }
        } catch {
            user.prompts.end(entry, with: .failure(KeystoreError(error)))
            _ = user.prompts.takeOutcome(of: entry)
            throw error
        }
    }

    private func stillOpen(_ methods: [AuthenticationMethod]) -> [AuthenticationMethod] {
        let isShown: Bool = user.prompts.hasPrompter(for: entry.request.caller)
        return verdicts.withLock { verdicts in methods.filter { verdicts[$0] == nil && (isShown || $0 == .polkit) } }
    }

    /// Nil while there is reason to wait.
    private func outcome(withOpen open: [AuthenticationMethod], deadline: Duration) -> Result<Approval, KeystoreError>?
    {
        let given: [Verdict] = verdicts.withLock { Array($0.values) }
        if entry.request.isAbandoned { return .failure(.authenticationFailed(reason: .cancelled)) }
        if given.contains(.approved) { return .success(Approval()) }
        if !open.isEmpty {
            return Clocks.monotonic < deadline ? nil : .failure(.authenticationFailed(reason: .timedOut))
        }
        if given.contains(.refused) { return .failure(.authenticationFailed(reason: .refused)) }
        if given.contains(.cancelled) { return .failure(.authenticationFailed(reason: .cancelled)) }
        return .failure(.authenticationRequired(methods: wanted))
    }

    private func start(_ authenticator: any Authenticator, as method: AuthenticationMethod, _ question: Question) throws
        -> Wakeup
    {
        let cancel: Wakeup = try Wakeup()
        try Threads.spawn {
            let verdict: Verdict = authenticator.ask(question, cancel: cancel.descriptor)
            // What comes after the question was withdrawn is nobody's answer.
            guard (try? Poll.wait(for: [(cancel.descriptor, .input)], until: .zero)) == [false] else { return }
            self.verdicts.withLock { $0[method] = verdict }
            self.entry.wakeup.raise()
        }
        return cancel
    }
}
