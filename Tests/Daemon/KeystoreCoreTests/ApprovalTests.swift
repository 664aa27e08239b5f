import KeystoreAPI
import KeystoreJSON
import KeystorePOSIX
import Testing

@testable import KeystoreCore

struct ApprovalTests {
    let bench: Bench
    let key: Key

    init() throws {
        bench = try Bench(.file)
        try bench.setPasscode("passcode")
        key = try bench.create("cl\u{E9}\u{200B}\u{202E}", Policy(authentication: .init([.passcode], validSeconds: 60)))
    }

    private func sign(_ show: (Prompt) throws -> Void) -> KeystoreError? {
        failure { try bench.withPrompter({ [bench, key] in try bench.sign(with: key) }, show: show) }
    }

    @Test func aPromptIsDrawnFromTheCallerAndShowsInvisibleCharacters() throws {
        var shown: Prompt?
        let refusal = sign {
            shown = $0
            try bench.answer($0, with: nil)
        }
        #expect(refusal == .authenticationFailed(reason: .refused))
        #expect(shown?.alias == "cl\u{E9}\\u{200b}\\u{202e}")
        #expect(shown?.caller == #"a program of uid 1000 (pid 1, which calls itself "the test")"#)
    }

    @Test func aLockOrADeletionEndsAPrompt() throws {
        #expect(sign { _ in try bench.lock() } == .deviceLocked)
        #expect(sign { _ in try bench.delete(key.alias) } == .keyNotFound(alias: key.alias))
    }

    @Test func cancellingOneCallEndsItsPromptAndNoOther() throws {
        let hangUp = try Wakeup()
        let call = Call(
            from: caller(.user(Bench.uid)), cancellation: CancellationToken(when: hangUp.descriptor, is: .input))
        let cancelled: SignRequest = try request(["alias": key.alias, "message": Bytes([1])])
        let refusal = failure {
            try bench.withPrompter({ [bench] in _ = try bench.core.operations.sign(cancelled, in: call) }) { _ in
                hangUp.raise()
            }
        }
        #expect(refusal == .authenticationFailed(reason: .cancelled))
        #expect(sign { try bench.answer($0, with: "passcode") } == nil)
    }

    @Test func anApprovalLastsForItsCallerAloneUntilItsTimeOrALock() throws {
        let needed = KeystoreError.authenticationRequired(methods: [.passcode])
        for isLock in [false, true] {
            #expect(sign { try bench.answer($0, with: "passcode") } == nil)
            try bench.sign(with: key)
            #expect(failure { try bench.sign(with: key, as: .user(0)) } == needed)
            if isLock { try bench.lock() } else { bench.machine.state.withLock { $0.secondsSinceBoot += 60 } }
            #expect(failure { try bench.sign(with: key) } == needed)
        }
    }

    @Test func aResultIsWithheldIfALockCameWhileTheKeyWorked() throws {
        let use = KeyUse(alias: try #require(Alias(bench.create("mail", Policy(accessibility: .whenUnlocked)).alias)))
        let user = try bench.core.users.user(Bench.uid)
        let refusal = failure {
            try bench.core.operations.authorization.withKey(use, for: .sign, in: bench.call()) { _ in
                .withOpenKey { _, requester in
                    #expect(!requester.cancellation.isCancelled && user.lock() && requester.cancellation.isCancelled)
                }
            }
        }
        #expect(refusal == .deviceLocked)
    }
}
