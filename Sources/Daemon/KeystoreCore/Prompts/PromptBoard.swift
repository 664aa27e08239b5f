import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import KeystoreText

/// The user's yes to one call. It never leaves the daemon, so there is no token to steal or replay.
struct Approval: Sendable {
    /// The private half of the class `passcode`, if the user gave the passcode.
    var passcodeKey: PrivateKey?
}

/// One user's waiting prompts, and the prompters that show them.
final class PromptBoard: Sendable {
    /// A call that waits. Its thread polls `wakeup`, which is raised whenever something here concerns it.
    final class Entry: Sendable {
        let id: String
        let request: Request
        let key: KeyRecord
        /// Nil asks for the passcode in order to unlock.
        let operation: Operation?
        let epoch: UInt64
        let wakeup: Wakeup

        init(_ request: Request, key: KeyRecord, operation: Operation?, epoch: UInt64) throws {
            (self.request, self.key, self.operation, self.epoch) = (request, key, operation, epoch)
            self.id = try Random.bytes(16).hex
            self.wakeup = try Wakeup()
        }

        fileprivate func prompt(offering methods: [AuthenticationMethod]) -> Prompt {
            let reason: String? = request.reason.map {
                String(String.UnicodeScalarView($0.unicodeScalars.map { $0.altersDisplay ? " " : $0 }))
            }
            return Prompt(
                id: id, caller: request.caller.description, alias: key.alias.printable,
                operation: operation?.rawValue ?? "unlock",
                reason: reason, methods: methods)
        }
    }

    private struct Posted {
        let entry: Entry
        let prompt: Prompt
        /// The first one counts.
        var outcome: Result<Approval, KeystoreError>?
    }

    private struct Prompter {
        let news: Subscription<PromptEvent>
        /// Set if it serves only calls of its own process.
        let only: Caller?

        func serves(_ caller: Caller) -> Bool { only.map { $0.pid == caller.pid && $0.owner == caller.owner } ?? true }
    }

    private struct State {
        var posted: [Posted] = []
        var prompters: [Prompter] = []
        var isClosed: Bool = false

        func tell(_ event: PromptEvent, about entry: Entry) {
            for prompter in prompters where prompter.serves(entry.request.caller) { prompter.news.send(event) }
        }
    }

    private let state: Guarded<State> = Guarded(State())

    func hasPrompter(for caller: Caller) -> Bool { state.withLock { $0.prompters.contains { $0.serves(caller) } } }

    /// Registers a prompter for as long as `body` runs. It first hears of the prompts that are waiting.
    func watch(only: Caller?, _ body: (Subscription<PromptEvent>) throws -> Void) throws {
        let prompter: Prompter = Prompter(news: try Subscription(), only: only)
        state.withLock { state in
            for posted in state.posted where posted.outcome == nil && prompter.serves(posted.entry.request.caller) {
                prompter.news.send(.opened(posted.prompt))
            }
            if state.isClosed { prompter.news.close() }
            state.prompters.append(prompter)
        }
        defer {
            state.withLock { state in
                state.prompters.removeAll { $0.news === prompter.news }
                for posted in state.posted { posted.entry.wakeup.raise() }
            }
        }
        try body(prompter.news)
    }

    /// Announces a prompt, and returns it. Nil if it would offer no method.
    ///
    /// A touch cannot say which prompt it is meant for, so only one at a time offers the fingerprint.
    func post(_ entry: Entry, offering methods: [AuthenticationMethod]) throws(KeystoreError) -> Prompt? {
        try state.withLock { state throws(KeystoreError) in
            guard !state.isClosed else { throw Problem.closed }
            let owner: Owner = entry.request.owner
            let waiting: [Posted] = state.posted.filter { $0.outcome == nil }
            let isReaderTaken: Bool = waiting.contains { $0.prompt.methods.contains(.fingerprint) }
            let prompt: Prompt = entry.prompt(offering: methods.filter { $0 != .fingerprint || !isReaderTaken })
            guard !prompt.methods.isEmpty else { return nil }
            for (count, limit) in [
                (waiting.count { $0.entry.request.owner == owner }, owner.share(of: Limits.prompts)),
                (waiting.count, Limits.prompts),
            ] where count >= limit {
                throw .limitExceeded(what: "waiting prompts", limit: limit)
            }
            state.posted.append(Posted(entry: entry, prompt: prompt))
            state.tell(.opened(prompt), about: entry)
            return prompt
        }
    }

    /// A prompt that can still be answered.
    func find(_ id: String) -> (entry: Entry, prompt: Prompt)? {
        state.withLock { $0.posted.first { $0.entry.id == id && $0.outcome == nil }.map { ($0.entry, $0.prompt) } }
    }

    /// False if the prompt had ended already.
    @discardableResult
    func end(_ entry: Entry, with outcome: Result<Approval, KeystoreError>) -> Bool {
        end(with: outcome) { $0 === entry }
    }

    func endAll(with error: KeystoreError, where isEnded: (Entry) -> Bool) {
        end(with: .failure(error), where: isEnded)
    }

    /// With a class, only those of the calls that wait for that one.
    func endUnlockPrompts(for keyClass: KeyClass? = nil) {
        end(with: .success(Approval())) {
            $0.operation == nil && (keyClass == nil || $0.key.facts.policy.lockClass == keyClass)
        }
    }

    /// The outcome of a prompt that has ended. It is given out once.
    func takeOutcome(of entry: Entry) -> Result<Approval, KeystoreError>? {
        state.withLock { state in
            state.posted.firstIndex { $0.entry === entry && $0.outcome != nil }.flatMap {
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
    private func end(with outcome: Result<Approval, KeystoreError>, where isEnded: (Entry) -> Bool) -> Bool {
        state.withLock { state in
            let ended: [Int] = state.posted.indices.filter {
                state.posted[$0].outcome == nil && isEnded(state.posted[$0].entry)
            }
            for index in ended {
                let entry: Entry = state.posted[index].entry
                state.posted[index].outcome = outcome
                state.tell(.ended(id: entry.id), about: entry)
                entry.wakeup.raise()
            }
            return !ended.isEmpty
        }
    }
}
