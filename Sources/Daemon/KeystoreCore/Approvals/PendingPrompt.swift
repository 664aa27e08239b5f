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

    /// `authenticators` ask by the methods that no prompter answers. `isStillValid` is checked once the prompt is posted,
    /// so that a lock or a deletion either ends the prompt or is seen there.
    ///
    /// Nil if the call was served in another way. After an approval the call must leave the user's prompts itself.
    func ask(by methods: [Method], through authenticators: [Method: any Authenticator], isStillValid: () throws -> Void)
        throws -> Approval?
    {
        let open = stillOpen(methods)
        guard !open.isEmpty else { throw unanswered }
        guard try user.post(subject, offering: open) else { return nil }
        var approval: Approval?
        defer { if approval == nil { user.prompts.leave(subject) } }
        try isStillValid()
        switch try wait(by: open, through: authenticators) {
        case .approved(let given): approval = given
        case .served: break
        case .declined(let reason): throw KeystoreError.authenticationFailed(reason: reason)
        case .failed(let error): throw error
        }
        return approval
    }

    private func wait(by methods: [Method], through authenticators: [Method: any Authenticator]) throws
        -> PromptList.Outcome
    {
        var open = methods
        var cancels: [Method: Wakeup] = [:]
        defer { for cancel in cancels.values { cancel.raise() } }
        while true {
            subject.wakeup.lower()
            open = stillOpen(open)
            for (method, cancel) in cancels where !open.contains(method) { cancel.raise() }
            if let outcome = outcome(withOpen: open) { user.prompts.end(subject, with: outcome) }
            if let outcome = user.prompts.takeOutcome(of: subject) { return outcome }
            for method in user.prompts.narrow(subject, to: open) where cancels[method] == nil {
                cancels[method] = try authenticators[method].map { try start($0, as: method) }
            }
            try subject.call.cancellation.wait(for: subject.wakeup, until: subject.deadline)
        }
    }

    private func stillOpen(_ methods: [Method]) -> [Method] {
        let isShown = user.prompts.hasPrompter(for: subject.call.caller)
        return verdicts.withLock { verdicts in
            methods.filter { verdicts[$0] == nil && (isShown || !Gate.rules(of: $0).needsPrompter) }
        }
    }

    /// Nil while there is reason to wait.
    private func outcome(withOpen open: [Method]) -> PromptList.Outcome? {
        let given = verdicts.withLock { $0 }
        if subject.call.cancellation.isCancelled { return .failed(.authenticationFailed(reason: .cancelled)) }
        if let method = given.first(where: { $0.value == .approved })?.key {
            return .approved(Approval(method: method))
        }
        if !open.isEmpty {
            return Clocks.monotonic < subject.deadline ? nil : .failed(.authenticationFailed(reason: .timedOut))
        }
        if given.values.contains(.refused) { return .declined(.refused) }
        if given.values.contains(.cancelled) { return .declined(.cancelled) }
        return .failed(unanswered)
    }

    private func start(_ authenticator: any Authenticator, as method: Method) throws -> Wakeup {
        let question = Question(uid: user.uid, caller: subject.call.caller, prompt: subject.prompt)
        let cancel = try Wakeup()
        try Threads.spawn {
            let verdict = authenticator.ask(question, cancel: cancel.descriptor)
            // What comes after the question was withdrawn is nobody's answer.
            guard !cancel.descriptor.canBeRead else { return }
            self.verdicts.withLock { $0[method] = verdict }
            self.subject.wakeup.raise()
        }
        return cancel
    }
}
