import KeystoreAPI
import Testing

@testable import KeystoreCore

struct FingerTests {
    let bench: Bench
    let key: Key
    let unavailable = KeystoreError.authenticationRequired(methods: [.fingerprint])

    init() throws {
        bench = try Bench(.file)
        try bench.setPasscode("passcode")
        key = try bench.create("key", Policy(accessibility: .always, authentication: .init([.fingerprint])))
    }

    private func sign(wrong: Int = 0, then verdict: Verdict = .approved) -> KeystoreError? {
        bench.machine.state.withLock { ($0.wrongFingers, $0.verdict) = (wrong, verdict) }
        return failure { try bench.withPrompter(answering: nil) { [bench, key] in try bench.sign(with: key) } }
    }

    @Test func wrongFingersAddUpAcrossCallsUntilThePasscodeIsGiven() throws {
        for _ in 0..<2 { #expect(sign(wrong: 2, then: .cancelled) == .authenticationFailed(reason: .cancelled)) }
        #expect(sign(wrong: 3) == .authenticationFailed(reason: .refused))
        #expect(bench.machine.state.withLock { $0.wrongFingers } == 2)
        #expect(sign() == unavailable)
        try bench.stores.note(.screenUnlocked, of: Bench.uid)
        #expect(failure { try bench.unlock("mistyped") } == .wrongPasscode(attemptsLeft: 9))
        #expect(sign() == unavailable)
        try bench.restart()
        #expect(sign() == .deviceLocked)
        try bench.unlock("passcode")
        #expect(sign() == nil)
    }

    @Test func aMatchStartsTheCountAfresh() {
        for _ in 0..<3 { #expect(sign(wrong: 2) == nil) }
    }

    @Test func aPromptShowsEachWrongFingerWithTheTriesThatAreLeft() throws {
        func triesShown(wrong: Int) throws -> [Int?] {
            bench.machine.state.withLock { ($0.wrongFingers, $0.verdict) = (wrong, .refused) }
            var shown: [Int?] = []
            try Crowd.watching(bench) { crowd in
                let call = try crowd.sign(with: key)
                while case .opened(let prompt) = try crowd.next() { shown.append(prompt.fingersLeft) }
                #expect(call.failure == .authenticationFailed(reason: .refused))
            }
            return shown
        }
        #expect(try triesShown(wrong: 3) == [nil, 2, 1])
        #expect(try triesShown(wrong: 3) == [nil, 1])
    }

    @Test func callsQueueForTheReader() throws {
        bench.machine.state.withLock { $0.isUntouched = true }
        let either = try bench.create("either", Policy(authentication: .init([.fingerprint, .passcode])))
        try Crowd.watching(bench) { crowd in
            let calls = try [crowd.sign(with: key), crowd.sign(with: key), crowd.sign(with: either)]
            let first = try crowd.nextPrompt()
            let third = try crowd.nextPrompt()
            #expect(first.methods == [.fingerprint] && third.methods == [.passcode])
            try bench.answer(first, with: nil)
            let second = try crowd.nextPrompt()
            #expect(second.alias == "key" && second.methods == [.fingerprint])
            try bench.answer(second, with: nil)
            let changed = try crowd.nextPrompt()
            #expect(changed.id == third.id && changed.methods == [.fingerprint, .passcode])
            try bench.answer(changed, with: "passcode")
            #expect(calls.map { $0.failure == nil } == [false, false, true])
        }
    }

    @Test func aKeySaysAtOnceThatItHasLostTheMethod() throws {
        let either = try bench.create("either", Policy(authentication: .init([.fingerprint, .passcode])))
        #expect(try bench.key("either").lostMethods == [])
        bench.machine.state.withLock { $0.prints = [2] }
        #expect(try bench.key("either").lostMethods == [.fingerprint] && !bench.key("either").invalidated)
        try bench.withPrompter(answering: "passcode") { [bench] in try bench.sign(with: either) }
        bench.machine.state.withLock { $0.prints = [1] }
        #expect(try bench.key("either").lostMethods == [.fingerprint])
    }

    @Test func noFingerApprovesBehindALock() throws {
        try bench.lock()
        #expect(sign() == .deviceLocked)
        bench.machine.state.withLock { $0.verdict = .approved }
        try bench.withPrompter(answering: "passcode") { [bench, key] in try bench.sign(with: key) }
    }

    @Test func aKeyThatHasOtherMethodsSurvivesChangedPrintsBehindALock() throws {
        let either = try bench.create("either", Policy(authentication: .init([.fingerprint, .passcode])))
        try bench.lock()
        bench.machine.state.withLock { $0.prints = [2] }
        try bench.withPrompter(answering: "passcode") { [bench] in try bench.sign(with: either) }
    }
}
