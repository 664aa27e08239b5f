import KeystoreAPI
import KeystoreJSON
import KeystorePOSIX
import Testing

@testable import KeystoreCore

/// Calls that wait side by side, and the prompter that the test plays.
final class Crowd {
    struct Signing {
        let hangUp: Wakeup
        let outcome = Monitor<KeystoreError??>(nil)

        /// Waits for the call to end.
        var failure: KeystoreError? { outcome.wait { $0 } }
    }

    private let bench: Bench
    private let news: Subscription<PromptEvent>
    private var events: [PromptEvent] = []

    private init(_ bench: Bench, _ news: Subscription<PromptEvent>) {
        self.bench = bench
        self.news = news
    }

    static func watching(_ bench: Bench, _ body: (Crowd) throws -> Void) throws {
        try bench.core.approvals.watchPrompts(request(["notices": true]), in: bench.call()) {
            try body(Crowd(bench, $0))
        }
    }

    /// Returns once the call waits for the user, or has ended.
    func sign(with key: Key, scope: String? = nil, requester: Int? = nil, as owner: Owner = .user(Bench.uid)) throws
        -> Signing
    {
        let signing = Signing(hangUp: try Wakeup())
        let call = Call(
            from: caller(owner), cancellation: CancellationToken(when: signing.hangUp.descriptor, is: .input))
        let sign: SignRequest = try request([
            "alias": key.alias, "owner": key.owner, "message": Bytes([1]), "approvalScope": scope,
            "requester": requester,
        ])
        let prompts = try bench.core.users.user(Bench.uid).prompts
        let before = prompts.count
        try Threads.spawn { [bench] in
            let failure = KeystoreCoreTests.failure { _ = try bench.core.operations.sign(sign, in: call) }
            signing.outcome.change { $0 = .some(failure) }
        }
        while prompts.count <= before, signing.outcome.read({ $0 == nil }) { Clocks.sleep(for: .microseconds(100)) }
        return signing
    }

    func next() throws -> PromptEvent {
        while events.isEmpty {
            try #require(Poll.wait(for: [(news.ready, .input)], until: Clocks.monotonic + .seconds(60))[0])
            events += try news.take()
        }
        return events.removeFirst()
    }

    func nextPrompt() throws -> Prompt {
        while true { if case .opened(let prompt) = try next() { return prompt } }
    }

    /// What has been told and not yet read.
    func backlog() throws -> [PromptEvent] {
        defer { events = [] }
        return try events + news.take()
    }

    func approve(_ prompt: Prompt) throws {
        try bench.core.passcodes.answerPrompt(request(["id": prompt.id, "approve": true]), in: bench.call())
    }
}
