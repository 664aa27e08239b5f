import KeystoreAPI
import KeystorePOSIX

/// Asks the user about one call by all open methods at once, on the call's own thread. The first approval wins.
///
/// A method drops out when it gives any other verdict. Those that need a prompter drop out when the last one leaves.
final class PendingPrompt: Sendable {
    let subject: PromptSubject
    let user: User
    /// The error if nobody can be asked.
    private let unanswered: KeystoreError
    private let verdicts: RankedLock<[Method: Verdict]> = RankedLock(.verdicts, [:])

    init(_ subject: PromptSubject, to user: User, wanted: [Method]) {
        self.subject = subject
        self.user = user
        self.unanswered = .authenticationRequired(methods: wanted.map(\.term))
    }

    /// `authenticators` ask by the methods other than the passcode. `isStillValid` is checked once the prompt is posted,
    /// so that a lock or a deletion either ends the prompt or is seen there.
    func ask(by methods: [Method], through authenticators: [Method: any Authenticator], isStillValid: () throws -> Void)
        throws -> Approval
    {
        var open = try user.prompts.post(subject, offering: stillOpen(methods))
        guard !open.isEmpty else { throw unanswered }

        let question = Question(uid: user.uid, caller: subject.call.caller, prompt: subject.prompt(offering: open))
        let deadline = Clocks.monotonic + Limits.promptTime
        var cancels: [Method: Wakeup] = [:]
        defer { for cancel in cancels.values { cancel.raise() } }
        do {
            try isStillValid()
            for method in open {
                cancels[method] = try authenticators[method].map { try start($0, as: method, question) }
            }
            while true {
                subject.wakeup.lower()
                open = stillOpen(open)
                for (method, cancel) in cancels where !open.contains(method) { cancel.raise() }
                if let outcome = outcome(withOpen: open, deadline: deadline) {
                    user.prompts.end(subject, with: outcome)
                }
                if let outcome = user.prompts.takeOutcome(of: subject) { return try outcome.get() }
                try subject.call.cancellation.wait(for: subject.wakeup, until: deadline)
            }
        } catch {
            user.prompts.end(subject, with: .failure(KeystoreError(error)))
            _ = user.prompts.takeOutcome(of: subject)
            throw error
        }
    }

    private func stillOpen(_ methods: [Method]) -> [Method] {
        let isShown = user.prompts.hasPrompter(for: subject.call.caller)
        return verdicts.withLock { verdicts in
            methods.filter { verdicts[$0] == nil && (isShown || !Gate.rules(of: $0).needsPrompter) }
        }
    }

    /// Nil while there is reason to wait.
    private func outcome(withOpen open: [Method], deadline: Duration) -> Result<Approval, KeystoreError>? {
        let given = verdicts.withLock { $0 }
        if subject.call.cancellation.isCancelled { return .failure(.authenticationFailed(reason: .cancelled)) }
        if let method = given.first(where: { $0.value == .approved })?.key { return .success(Approval(method: method)) }
        if !open.isEmpty {
            return Clocks.monotonic < deadline ? nil : .failure(.authenticationFailed(reason: .timedOut))
        }
        if given.values.contains(.refused) { return .failure(.authenticationFailed(reason: .refused)) }
        if given.values.contains(.cancelled) { return .failure(.authenticationFailed(reason: .cancelled)) }
        return .failure(unanswered)
    }

    private func start(_ authenticator: any Authenticator, as method: Method, _ question: Question) throws -> Wakeup {
        let cancel = try Wakeup()
        try Threads.spawn {
            let verdict = authenticator.ask(question, cancel: cancel.descriptor)
            // What comes after the question was withdrawn is nobody's answer.
            guard (try? Poll.wait(for: [(cancel.descriptor, .input)], until: .zero)) == [false] else { return }
            self.verdicts.withLock { $0[method] = verdict }
            self.subject.wakeup.raise()
        }
        return cancel
    }
}
