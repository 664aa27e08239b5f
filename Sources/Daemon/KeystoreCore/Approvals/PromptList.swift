import KeystoreAPI
import KeystorePOSIX

/// One user's waiting calls, their prompts, and the prompters that show them.
///
/// Not every call has a prompt. One that another's approval would cover follows that call, and takes over if it hangs up.
/// One that only a finger can approve waits for its turn at the reader. `State.settle` works both out after each change.
///
/// An approved call stays on the list until it leaves, so that calls which come before its grant is there follow it too.
final class PromptList: Sendable {
    enum Outcome: Sendable {
        case approved(Approval)
        /// The user has unlocked, or has approved another call for a time. The gate must be asked again.
        case served
        /// The user said no, or dismissed the question. That holds for the followers too.
        case declined(AuthenticationFailure)
        case failed(KeystoreError)
    }

    private struct Waiter {
        let subject: PromptSubject
        /// The methods that could still approve it.
        var open: [Method]
        /// Those of them that it is their turn to ask by.
        var offered: [Method] = []
        var isFollower: Bool = true
        /// As the prompters have it.
        var shown: Prompt?
        var hasEnded: Bool = false
        var isApproved: Bool = false
        /// Until its call takes it.
        var outcome: Outcome?

        var leads: Bool { !isFollower && (!hasEnded || isApproved) }

        func covers(_ other: PromptSubject) -> Bool { subject.cover != nil && subject.cover == other.cover }
    }

    private struct Prompter {
        let news: Subscription<PromptEvent>
        /// Set if it serves only calls of its own process.
        let only: Caller?
        let wantsNotices: Bool

        func serves(_ caller: Caller) -> Bool {
            only.map { $0.process?.pid == caller.process?.pid && $0.owner == caller.owner } ?? true
        }
    }

    private struct State {
        /// In order of arrival.
        var waiters: [Waiter] = []
        var prompters: [Prompter] = []
        var isClosed: Bool = false

        func index(of subject: PromptSubject) -> Int? { waiters.firstIndex { $0.subject === subject } }

        /// Whether the call needs no prompt of its own. It gets one if there is room and its own prompter would show none.
        func canFollow(_ subject: PromptSubject, oneOf leaders: [Waiter]) -> Bool {
            leaders.contains { leader in
                leader.covers(subject)
                    && (exceededLimit(for: subject, beside: leaders) != nil
                        || !prompters.contains {
                            $0.serves(subject.call.caller) && !$0.serves(leader.subject.call.caller)
                        })
            }
        }

        func exceededLimit(for subject: PromptSubject, beside leaders: [Waiter]) -> Int? {
            let owner = subject.record.owner
            let waiting = leaders.filter { !$0.hasEnded }
            let share = owner.share(of: Limits.prompts)
            if waiting.count(where: { $0.subject.record.owner == owner }) >= share { return share }
            return waiting.count >= Limits.prompts ? Limits.prompts : nil
        }

        /// Gives a prompt to each call that has nobody to follow, and the reader to the first that wants it.
        mutating func settle() {
            var leaders = waiters.filter(\.leads)
            for index in waiters.indices where !waiters[index].hasEnded {
                let subject = waiters[index].subject
                if waiters[index].isFollower {
                    if canFollow(subject, oneOf: leaders) { continue }
                    waiters[index].isFollower = false
                    leaders.append(waiters[index])
                }
                let others = waiters.filter { !$0.hasEnded && $0.subject !== subject }.flatMap(\.offered)
                let offered = Gate.methods(waiters[index].open, besidePromptsOffering: others)
                let gainsMethod = !offered.allSatisfy(waiters[index].offered.contains)
                waiters[index].offered = offered
                guard gainsMethod else { continue }
                show(index) { $0.methods = offered.map(\.term) }
                subject.wakeup.raise()
            }
        }

        mutating func show(_ index: Int, _ change: (inout Prompt) -> Void) {
            let waiter = waiters[index]
            var prompt = waiter.shown ?? waiter.subject.prompt
            change(&prompt)
            waiters[index].shown = prompt
            for prompter in prompters(of: waiter.subject.call.caller) where waiter.shown == nil || prompter.wantsNotices
            {
                prompter.news.send(.opened(prompt))
            }
        }

        /// The first outcome counts.
        mutating func end(with outcome: Outcome, where isEnded: (Waiter) -> Bool) {
            for index in waiters.indices where !waiters[index].hasEnded && isEnded(waiters[index]) {
                let subject = waiters[index].subject
                waiters[index].hasEnded = true
                waiters[index].outcome = outcome
                if case .approved = outcome { waiters[index].isApproved = true }
                if let prompt = waiters[index].shown.take() {
                    for prompter in prompters(of: subject.call.caller) { prompter.news.send(.ended(id: prompt.id)) }
                }
                subject.wakeup.raise()
            }
            settle()
        }

        func prompters(of caller: Caller) -> [Prompter] { prompters.filter { $0.serves(caller) } }
    }

    /// A follower with less time left ends with a prompt that nobody answered, and does not flash one of its own.
    private static let shortestPrompt: Duration = .seconds(10)

    private let state: RankedLock<State> = RankedLock(.prompts, State())

    var count: Int { state.withLock { $0.waiters.count } }

    var hasPrompterForAll: Bool { state.withLock { $0.prompters.contains { $0.only == nil } } }

    func hasPrompter(for caller: Caller) -> Bool { state.withLock { !$0.prompters(of: caller).isEmpty } }

    /// Registers a prompter for as long as `body` runs. It first hears of the prompts that are waiting.
    func watch(only: Caller?, notices: Bool, _ body: (Subscription<PromptEvent>) throws -> Void) throws {
        let prompter = Prompter(news: try Subscription(), only: only, wantsNotices: notices)
        state.withLock { state in
            for waiter in state.waiters where prompter.serves(waiter.subject.call.caller) {
                if let prompt = waiter.shown { prompter.news.send(.opened(prompt)) }
            }
            if state.isClosed { prompter.news.close() }
            state.prompters.append(prompter)
        }
        defer {
            state.withLock { state in
                state.prompters.removeAll { $0.news === prompter.news }
                for waiter in state.waiters { waiter.subject.wakeup.raise() }
            }
        }
        try body(prompter.news)
    }

    /// Tells of a use. A prompter that is behind gets one notice for each key and owner, however many uses there were.
    func tell(ofUse notice: Prompt, by caller: Caller) {
        for prompter in state.withLock({ $0.prompters(of: caller) }) where prompter.wantsNotices {
            prompter.news.send(.used(notice)) { waiting in
                guard case .used(let earlier) = waiting else { return false }
                return earlier.alias == notice.alias && earlier.owner == notice.owner
            }
        }
    }

    /// Puts a call on the list, until it leaves.
    func post(_ subject: PromptSubject, offering methods: [Method]) throws(KeystoreError) {
        try state.withLock { state throws(KeystoreError) in
            guard !state.isClosed else { throw Problem.closed }
            let leaders = state.waiters.filter(\.leads)
            if !state.canFollow(subject, oneOf: leaders), let limit = state.exceededLimit(for: subject, beside: leaders)
            {
                throw .limitExceeded(what: "waiting prompts", limit: limit)
            }
            state.waiters.append(Waiter(subject: subject, open: methods))
            state.settle()
        }
    }

    func leave(_ subject: PromptSubject) {
        state.withLock { state in
            state.end(with: .failed(.cancelled)) { $0.subject === subject }
            state.waiters.removeAll { $0.subject === subject }
            state.settle()
        }
    }

    /// Notes which of a call's methods are still open, and returns those that should ask now.
    func narrow(_ subject: PromptSubject, to open: [Method]) -> [Method] {
        state.withLock { state in
            guard let index = state.index(of: subject), !state.waiters[index].hasEnded else { return [] }
            state.waiters[index].open = open
            state.waiters[index].offered.removeAll { !open.contains($0) }
            state.settle()
            return state.waiters[index].offered
        }
    }

    func noteWrongFinger(at subject: PromptSubject, leaving left: Int) {
        state.withLock { state in
            guard let index = state.index(of: subject), state.waiters[index].shown != nil else { return }
            let methods = state.waiters[index].offered.filter { left > 0 || !Gate.rules(of: $0).takesFinger }
            guard !methods.isEmpty else { return }
            state.show(index) { prompt in
                prompt.fingersLeft = left
                prompt.methods = methods.map(\.term)
            }
        }
    }

    /// A prompt that can still be answered.
    func find(_ id: String) -> (subject: PromptSubject, methods: [Method])? {
        state.withLock { $0.waiters.first { $0.shown?.id == id }.map { ($0.subject, $0.offered) } }
    }

    /// False if the prompt had ended already.
    @discardableResult
    func end(_ subject: PromptSubject, with outcome: Outcome) -> Bool {
        state.withLock { state in
            guard let waiter = state.waiters.first(where: { $0.subject === subject }), !waiter.hasEnded else {
                return false
            }
            func isShared(with follower: PromptSubject) -> Bool {
                switch outcome {
                case .declined: true
                case .failed(.authenticationFailed(reason: .timedOut)):
                    follower.deadline - subject.deadline < Self.shortestPrompt
                case .approved, .served, .failed: false
                }
            }
            state.end(with: outcome) {
                $0.subject === subject || $0.isFollower && waiter.covers($0.subject) && isShared(with: $0.subject)
            }
            return true
        }
    }

    func endAll(with error: KeystoreError, where isEnded: (PromptSubject) -> Bool) {
        state.withLock { $0.end(with: .failed(error)) { isEnded($0.subject) } }
    }

    func endPrompts(coveredBy grant: User.Grant.Name) {
        state.withLock { $0.end(with: .served) { $0.subject.cover == .grant(grant) } }
    }

    /// With a class, only those of the calls that wait for that one.
    func endUnlockPrompts(for keyClass: KeyClass? = nil) {
        state.withLock { state in
            state.end(with: .served) {
                $0.subject.operation == nil && (keyClass == nil || $0.subject.record.wrappings.lockClass == keyClass)
            }
        }
    }

    /// The outcome of a prompt that has ended. It is given out once.
    func takeOutcome(of subject: PromptSubject) -> Outcome? {
        state.withLock { state in state.index(of: subject).flatMap { state.waiters[$0].outcome.take() } }
    }

    func close() {
        state.withLock { $0.isClosed = true }
        endAll(with: Problem.closed) { _ in true }
        state.withLock { for prompter in $0.prompters { prompter.news.close() } }
    }
}
