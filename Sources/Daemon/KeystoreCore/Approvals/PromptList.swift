import KeystoreAPI
import KeystorePOSIX

/// One user's waiting prompts, and the prompters that show them.
final class PromptList: Sendable {
    private struct Posted {
        let subject: PromptSubject
        let methods: [Method]
        /// The first one counts.
        var outcome: Result<Approval, KeystoreError>?
    }

    private struct Prompter {
        let news: Subscription<PromptEvent>
        /// Set if it serves only calls of its own process.
        let only: Caller?

        func serves(_ caller: Caller) -> Bool {
            only.map { $0.process?.pid == caller.process?.pid && $0.owner == caller.owner } ?? true
        }
    }

    private struct State {
        var posted: [Posted] = []
        var prompters: [Prompter] = []
        var isClosed: Bool = false

        func tell(_ event: PromptEvent, about subject: PromptSubject) {
            for prompter in prompters where prompter.serves(subject.call.caller) { prompter.news.send(event) }
        }
    }

    private let state: RankedLock<State> = RankedLock(.prompts, State())

    var hasPrompterForAll: Bool { state.withLock { $0.prompters.contains { $0.only == nil } } }

    func hasPrompter(for caller: Caller) -> Bool { state.withLock { $0.prompters.contains { $0.serves(caller) } } }

    /// Registers a prompter for as long as `body` runs. It first hears of the prompts that are waiting.
    func watch(only: Caller?, _ body: (Subscription<PromptEvent>) throws -> Void) throws {
        let prompter = Prompter(news: try Subscription(), only: only)
        state.withLock { state in
            for posted in state.posted where posted.outcome == nil && prompter.serves(posted.subject.call.caller) {
                prompter.news.send(.opened(posted.subject.prompt(offering: posted.methods)))
            }
            if state.isClosed { prompter.news.close() }
            state.prompters.append(prompter)
        }
        defer {
            state.withLock { state in
                state.prompters.removeAll { $0.news === prompter.news }
                for posted in state.posted { posted.subject.wakeup.raise() }
            }
        }
        try body(prompter.news)
    }

    /// Announces a prompt, and returns the methods that it offers. With none it is not announced.
    func post(_ subject: PromptSubject, offering methods: [Method]) throws(KeystoreError) -> [Method] {
        try state.withLock { state throws(KeystoreError) in
            guard !state.isClosed else { throw Problem.closed }
            let owner = subject.record.owner
            let waiting = state.posted.filter { $0.outcome == nil }
            let offered = Gate.methods(methods, besidePromptsOffering: waiting.flatMap(\.methods))
            guard !offered.isEmpty else { return [] }
            for (count, limit) in [
                (waiting.count { $0.subject.record.owner == owner }, owner.share(of: Limits.prompts)),
                (waiting.count, Limits.prompts),
            ] where count >= limit {
                throw .limitExceeded(what: "waiting prompts", limit: limit)
            }
            state.posted.append(Posted(subject: subject, methods: offered))
            state.tell(.opened(subject.prompt(offering: offered)), about: subject)
            return offered
        }
    }

    /// A prompt that can still be answered.
    func find(_ id: String) -> (subject: PromptSubject, methods: [Method])? {
        state.withLock { $0.posted.first { $0.subject.id == id && $0.outcome == nil }.map { ($0.subject, $0.methods) } }
    }

    /// False if the prompt had ended already.
    @discardableResult
    func end(_ subject: PromptSubject, with outcome: Result<Approval, KeystoreError>) -> Bool {
        end(with: outcome) { $0 === subject }
    }

    func endAll(with error: KeystoreError, where isEnded: (PromptSubject) -> Bool) {
        end(with: .failure(error), where: isEnded)
    }

    /// With a class, only those of the calls that wait for that one.
    func endUnlockPrompts(for keyClass: KeyClass? = nil) {
        end(with: .success(Approval(method: .passcode))) {
            $0.operation == nil && (keyClass == nil || $0.record.wrappings.lockClass == keyClass)
        }
    }

    /// The outcome of a prompt that has ended. It is given out once.
    func takeOutcome(of subject: PromptSubject) -> Result<Approval, KeystoreError>? {
        state.withLock { state in
            state.posted.firstIndex { $0.subject === subject && $0.outcome != nil }.flatMap {
                state.posted.remove(at: $0).outcome
            }
        }
    }

    func close() {
        state.withLock { $0.isClosed = true }
        endAll(with: Problem.closed) { _ in true }
        state.withLock { for prompter in $0.prompters { prompter.news.close() } }
    }

    @discardableResult
    private func end(with outcome: Result<Approval, KeystoreError>, where isEnded: (PromptSubject) -> Bool) -> Bool {
        state.withLock { state in
            let ended = state.posted.indices.filter {
                state.posted[$0].outcome == nil && isEnded(state.posted[$0].subject)
            }
            for index in ended {
                let subject = state.posted[index].subject
                state.posted[index].outcome = outcome
                state.tell(.ended(id: subject.id), about: subject)
                subject.wakeup.raise()
            }
            return !ended.isEmpty
        }
    }
}
