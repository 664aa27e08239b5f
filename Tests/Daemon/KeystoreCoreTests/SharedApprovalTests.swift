import KeystoreAPI
import KeystorePOSIX
import Testing

@testable import KeystoreCore

struct SharedApprovalTests {
    let bench: Bench
    let key: Key

    init() throws {
        bench = try Bench(.file)
        key = try bench.create("key", Policy(authentication: .init([.presence], validSeconds: 300)))
    }

    @Test(arguments: [true, false])
    func oneAnswerServesEveryCallThatWaitsForIt(isYes: Bool) throws {
        try Crowd.watching(bench) { crowd in
            let calls = try (0..<3 * Limits.prompts).map { _ in try crowd.sign(with: key, scope: "host") }
            let prompt = try crowd.nextPrompt()
            #expect(prompt.validSeconds == 300 && prompt.isScoped)
            if isYes { try crowd.approve(prompt) } else { try bench.answer(prompt, with: nil) }
            #expect(calls.allSatisfy { $0.failure == (isYes ? nil : .authenticationFailed(reason: .refused)) })
            #expect(try crowd.backlog() == [.ended(id: prompt.id)])
        }
    }

    @Test func callsThatComeWhileAnApprovalIsUnderWayOpenNoSecondPrompt() throws {
        for round in 0..<50 {
            try Crowd.watching(bench) { crowd in
                let first = try crowd.sign(with: key, scope: "\(round)")
                let prompt = try crowd.nextPrompt()
                try crowd.approve(prompt)
                let late = try crowd.sign(with: key, scope: "\(round)")
                #expect(first.failure == nil && late.failure == nil)
                #expect(try crowd.backlog() == [.ended(id: prompt.id)])
            }
        }
    }

    @Test func anApprovalCoversOnlyItsOwnScopeAndCaller() throws {
        try Crowd.watching(bench) { crowd in
            let others = try [
                crowd.sign(with: key, scope: "e\u{301}"), crowd.sign(with: key, scope: ""), crowd.sign(with: key),
                crowd.sign(with: key, scope: "\u{e9}", as: .user(0)),
            ]
            let prompts = try others.map { _ in try crowd.nextPrompt() }
            let call = try crowd.sign(with: key, scope: "\u{e9}")
            try crowd.approve(crowd.nextPrompt())
            #expect(try call.failure == nil && crowd.sign(with: key, scope: "\u{e9}").failure == nil)
            for prompt in prompts { try bench.answer(prompt, with: nil) }
            #expect(others.allSatisfy { $0.failure == .authenticationFailed(reason: .refused) })
        }
    }

    @Test func aPromptThatNobodyAnswersIsNotFollowedByMore() throws {
        try Crowd.watching(bench) { crowd in
            let calls = try (0..<10).map { _ in try crowd.sign(with: key) }
            let prompt = try crowd.nextPrompt()
            let prompts = try bench.core.users.user(Bench.uid).prompts
            let timedOut = KeystoreError.authenticationFailed(reason: .timedOut)
            prompts.end(try #require(prompts.find(prompt.id)).subject, with: .failed(timedOut))
            #expect(try crowd.backlog() == [.ended(id: prompt.id)])
            #expect(calls.allSatisfy { $0.failure == timedOut })
        }
    }

    @Test func aFollowerTakesOverFromACallThatHangsUp() throws {
        try Crowd.watching(bench) { crowd in
            let calls = try (1...3).map { try crowd.sign(with: key, requester: $0) }
            #expect(try crowd.nextPrompt().requester == 1)
            calls[0].hangUp.raise()
            let prompt = try crowd.nextPrompt()
            #expect(prompt.requester == 2)
            try crowd.approve(prompt)
            #expect(calls.map(\.failure) == [.authenticationFailed(reason: .cancelled), nil, nil])
        }
    }

    @Test func aKeyThatAsksAtEachUseSharesNoAnswer() throws {
        let each = try bench.create("each", Policy(authentication: .init([.presence])))
        try Crowd.watching(bench) { crowd in
            let calls = try (0...Limits.prompts).map { _ in try crowd.sign(with: each, scope: "host") }
            let prompts = try (0..<Limits.prompts).map { _ in try crowd.nextPrompt() }
            #expect(prompts[0].validSeconds == nil && !prompts[0].isScoped)
            try crowd.approve(prompts[0])
            #expect(calls[0].failure == nil)
            for prompt in prompts.dropFirst() { try bench.answer(prompt, with: nil) }
            #expect(calls[1].failure == .authenticationFailed(reason: .refused))
            #expect(calls.last?.failure == .limitExceeded(what: "waiting prompts", limit: Limits.prompts))
        }
    }

    @Test func oneUnlockAndOneClickServeACrowdThatFindsItsUserLocked() throws {
        try bench.setPasscode("passcode")
        try bench.lock()
        try Crowd.watching(bench) { crowd in
            let calls = try (0..<3 * Limits.prompts).map { _ in try crowd.sign(with: key) }
            let unlock = try crowd.nextPrompt()
            #expect(unlock.operation == "unlock")
            try bench.answer(unlock, with: "passcode")
            try crowd.approve(crowd.nextPrompt())
            #expect(calls.allSatisfy { $0.failure == nil })
        }
    }

    @Test func theGrantThatWouldEndFirstMakesRoom() throws {
        let user = try bench.core.users.user(Bench.uid)
        let id = try bench.record("key").id
        let names = (0...Limits.grants).map {
            User.Grant.Name(caller: .user(0), record: id, owner: .user(0), scope: Array("\($0)".utf8))
        }
        for (index, name) in names.enumerated() {
            try user.add(
                .init(expiry: .seconds(1000 + index), secrets: .init(current: secret("a"), previous: nil, version: 0)),
                as: name, in: user.snapshot.epoch)
        }
        #expect(names.filter { user.grant($0) == nil } == [names[0]])
    }
}
