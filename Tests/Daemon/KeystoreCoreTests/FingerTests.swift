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
        for _ in 0..<3 { #expect(sign(wrong: 4) == nil) }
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
