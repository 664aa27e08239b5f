import KeystoreAPI
import KeystoreJSON
import Testing

@testable import KeystoreCore

struct RestrictTests {
    private let click = Policy(authentication: .init([.presence], validSeconds: 60))

    @Test(arguments: [BackendKind.file, .tpm]) func aKeyEndsUpAsANewOneWithThatPolicy(kind: BackendKind) throws {
        let bench = try Bench(kind)
        try bench.setPasscode("passcode")
        let old = try bench.create("key", Policy(accessibility: .always))
        try bench.sign(with: old)
        let policy = Policy(
            accessibility: .whenUnlocked, authentication: .init([.passcode]), pinAttempts: 3, maxUses: 2)
        let key = try bench.restrict("key", to: policy, pin: "1234")
        let twin = try bench.create("twin", policy, pin: "1234")
        #expect(key.id == old.id && key.policy == twin.policy && key.enforcedBy == twin.enforcedBy)
        #expect(key.usesLeft == 2 && key.restricted == bench.machine.wall && twin.restricted == nil)
        #expect(failure { try bench.sign(with: key) } == .pinRequired(alias: "key"))
        #expect(failure { try bench.sign(with: key, pin: "1234") } == .authenticationRequired(methods: [.passcode]))
        try bench.restart()
        #expect(failure { try bench.sign(with: key, pin: "1234") } == .deviceLocked)
        try bench.unlock("passcode")
        try bench.withPrompter(answering: "passcode") { try bench.sign(with: key, pin: "1234") }
    }

    @Test func itPassesThePresentGatesAndSpendsNoUse() throws {
        let bench = try Bench(.file)
        let key = try bench.create("key", Policy(accessibility: .whenUnlocked, pinAttempts: 3, maxUses: 5), pin: "1234")
        try bench.sign(with: key, pin: "1234")
        let change = Policy(maxUses: 3)
        #expect(failure { try bench.restrict("key", to: change) } == .pinRequired(alias: "key"))
        #expect(failure { try bench.restrict("key", to: change, pin: "0000") } == .wrongPin(attemptsLeft: 2))
        try bench.lock()
        #expect(failure { try bench.restrict("key", to: change, pin: "1234") } == .deviceLocked)
        try bench.unlock()
        #expect(try bench.key("key").policy == key.policy)
        #expect(try bench.restrict("key", to: change, pin: "1234").usesLeft == 2)
        try bench.sign(with: key, pin: "1234")
        #expect(
            try bench.events(9).filter { $0.operation == "restrict" }.map(\.outcome) == [
                "ok", "DeviceLocked", "WrongPin", "PinRequired",
            ])
    }

    @Test func aChangeThatMustFailAsksNobody() throws {
        let bench = try Bench(.file)
        try bench.create("key", Policy(authentication: click.authentication, notAfter: 2_000_000))
        func refused(_ policy: Policy, pin: String? = nil) -> String? {
            invalidParameter { try bench.restrict("key", to: policy, pin: pin) }
        }
        #expect(refused(Policy()) == "policy")
        #expect(refused(Policy(accessibility: .always)) == "policy.accessibility")
        #expect(refused(Policy(authentication: .init([.presence, .polkit]))) == "policy.authentication")
        #expect(refused(Policy(notBefore: 2_000_001)) == "policy.notAfter")
        #expect(refused(Policy(pinAttempts: 3)) == "pin")
        #expect(refused(Policy(pinAttempts: 3), pin: "1") == "pin")
        #expect(refused(Policy(maxUses: 3), pin: "1234") == "pin")
        try bench.create("plain")
        #expect(
            failure { try bench.restrict("plain", to: Policy(authentication: .init([.passcode]))) } == .passcodeNotSet)
        let unit = try #require(Owner("unit:a.service"))
        try bench.create("key", as: unit)
        #expect(
            failure { try bench.restrict("key", to: click, as: unit) }?.wire.name == "io.keystored.Keys.Unsupported")
    }

    @Test func itAsksDespiteALastingApprovalAndLeavesNone() throws {
        let bench = try Bench(.file)
        let key = try bench.create("key", click)
        func prompts(for call: @escaping @Sendable () throws -> Void) throws -> [String] {
            var shown: [String] = []
            try bench.withPrompter(call) { prompt in
                shown.append("\(prompt.operation) \(prompt.validSeconds ?? 0)")
                try bench.core.passcodes.answerPrompt(request(["id": prompt.id, "approve": true]), in: bench.call())
            }
            return shown
        }
        #expect(try prompts { try bench.restrict("key", to: click) } == ["restrict 0"])
        #expect(try bench.key("key").restricted == nil)
        #expect(try prompts { try bench.sign(with: key) } == ["sign 60"])
        #expect(try prompts { try bench.sign(with: key) } == [])
        #expect(try prompts { try bench.restrict("key", to: Policy(maxUses: 9)) } == ["restrict 0"])
        #expect(try prompts { try bench.sign(with: key) } == ["sign 60"])
    }

    @Test func itEndsTheCallsThatWaitUnderTheOldPolicy() throws {
        let bench = try Bench(.file)
        let key = try bench.create("key", Policy(authentication: .init([.presence, .polkit])))
        try Crowd.watching(bench) { crowd in
            // polkit does not judge root's call, so that one waits for its click.
            let call = try crowd.sign(with: key, as: .user(0))
            let prompt = try crowd.nextPrompt()
            bench.machine.state.withLock { $0.verdict = .approved }
            try bench.restrict("key", to: Policy(authentication: .init([.polkit])))
            #expect(call.failure == .authenticationFailed(reason: .cancelled))
            #expect(failure { try crowd.approve(prompt) } == .promptNotFound(id: prompt.id))
        }
    }

    @Test(arguments: [Accessibility.always, .afterFirstUnlock])
    func aCallThatReadTheOldPolicyLeavesNoKeyOpen(accessibility: Accessibility) throws {
        let bench = try Bench(.file)
        let key = try bench.create("key", Policy(accessibility: accessibility))
        try bench.sign(with: key)
        var readings = 0
        let use = try KeyUse(alias: #require(Alias("key")))
        let refusal = failure {
            try bench.core.attester.authorization.withKey(use, for: .sign, in: bench.call()) { _ in
                readings += 1
                if readings == 1 { try bench.restrict("key", to: Policy(pinAttempts: 3), pin: "1234") }
                return .withOpenKey { _, _ in }
            }
        }
        // A record in no class needs nothing more from the store, so that call ends as if it had come first.
        #expect(refusal == (accessibility == .always ? nil : .pinRequired(alias: "key")))
        var record = try bench.record("key")
        record.facts.restrictions = Restrictions([])
        guard case .proceed(let permit) = try Gate.nextStep(to: .sign, with: record, in: .init(time: 0)) else {
            throw KeystoreError.deviceLocked
        }
        #expect(try bench.core.store.cache.openKey(permit) == nil)
    }

    @Test(arguments: [BackendKind.file, .tpm]) func fewerAttemptsTakeANewGuardOfTheSameKind(kind: BackendKind) throws {
        let bench = try Bench(kind)
        func slots() throws -> [[UInt8]] {
            try bench.core.store.read(for: .user(0)) { try $0.guardSlots(onlyReleased: false) }
        }
        let old = try bench.create("key", Policy(pinAttempts: 9), pin: "1234")
        let before = try slots()
        let key = try bench.restrict("key", to: Policy(pinAttempts: 2), pin: "1234")
        #expect(key.enforcedBy == old.enforcedBy)
        #expect(try slots().count == before.count)
        #expect(try Set(slots()).isDisjoint(with: before))
        try bench.sign(with: key, pin: "1234")
        #expect(failure { try bench.sign(with: key, pin: "0000") } == .wrongPin(attemptsLeft: 1))
        #expect(failure { try bench.sign(with: key, pin: "0000") } == .wrongPin(attemptsLeft: 0))
        #expect(try bench.key("key").invalidated)
    }

    @Test func aLostFingerNeverReturns() throws {
        let bench = try Bench(.file)
        try bench.setPasscode("passcode")
        try bench.create("key")
        let key = try bench.restrict("key", to: Policy(authentication: .init([.fingerprint, .polkit, .passcode])))
        #expect(key.lostMethods == [])
        bench.machine.state.withLock { ($0.prints, $0.verdict) = ([2], .approved) }
        let fingerAlone = Policy(authentication: .init([.fingerprint]))
        #expect(invalidParameter { try bench.restrict("key", to: fingerAlone) } == "policy.authentication.methods")
        try bench.restrict("key", to: Policy(authentication: .init([.fingerprint, .polkit])))
        bench.machine.state.withLock { $0.prints = [1] }
        #expect(try bench.key("key").lostMethods == [.fingerprint])
        #expect(invalidParameter { try bench.restrict("key", to: fingerAlone) } == "policy.authentication.methods")
    }

    @Test func itsUsesBecomeEvents() throws {
        let bench = try Bench(.file)
        let key = try bench.create("key")
        try bench.sign(with: key)
        try bench.restrict("key", to: Policy(notAfter: 2_000_000))
        try bench.sign(with: key)
        #expect(try bench.events(9).map(\.operation) == ["sign", "restrict", "create"])
    }
}
