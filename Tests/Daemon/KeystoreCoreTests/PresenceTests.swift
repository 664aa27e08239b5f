import KeystoreAPI
import KeystoreAttestation
import KeystoreCryptography
import KeystoreJSON
import Testing

@testable import KeystoreCore

struct PresenceTests {
    let bench: Bench
    let key: Key

    init() throws {
        bench = try Bench(.file)
        key = try bench.create("key", Policy(authentication: .init([.presence])))
    }

    @Test func itNeedsAPrompterAndNoPasscode() throws {
        #expect(key.enforcedBy["authentication"] == .daemon)
        #expect(failure { try bench.sign(with: key) } == .authenticationRequired(methods: [.presence]))
        try Crowd.watching(bench) { crowd in
            let call = try crowd.sign(with: key, requester: 7)
            let prompt = try crowd.nextPrompt()
            #expect(prompt.methods == [.presence] && prompt.owner == "uid:1000" && prompt.pid == 1)
            #expect(prompt.requester == 7)
            try crowd.approve(prompt)
            #expect(call.failure == nil)
        }
    }

    @Test func itNeverStandsInForAnotherMethodNorThePasscodeForIt() throws {
        try bench.setPasscode("passcode")
        bench.machine.state.withLock { $0.isUntouched = true }
        let strict = try bench.create("strict", Policy(authentication: .init([.passcode, .fingerprint])))
        let mail = try bench.create("mail", Policy(accessibility: .whenUnlocked))
        try Crowd.watching(bench) { crowd in
            func refusal(of answer: (Prompt) throws -> Void, for key: Key) throws -> String? {
                let call = try crowd.sign(with: key)
                let prompt = try crowd.nextPrompt()
                let refusal = failure { try answer(prompt) }
                try bench.answer(prompt, with: nil)
                #expect(call.failure != nil)
                return if case .invalidParameter(let parameter, _) = refusal { parameter } else { nil }
            }
            #expect(try refusal(of: crowd.approve, for: strict) == "approve")
            #expect(try refusal(of: { try bench.answer($0, with: "passcode") }, for: key) == "passcode")
            try bench.lock()
            #expect(try refusal(of: crowd.approve, for: mail) == "approve")
        }
    }

    @Test func nobodyClicksBehindALock() throws {
        try bench.lock()
        try Crowd.watching(bench) { crowd in
            let call = try crowd.sign(with: key)
            #expect(call.failure == .deviceLocked)
        }
    }

    @Test func anAppCanNeitherAnswerNorNameAnotherProgram() throws {
        let app = try #require(Owner("uid:1000/app:org.example.App"))
        let own = try bench.create("own", key.policy, as: app)
        try Crowd.watching(bench) { crowd in
            let call = try crowd.sign(with: own, requester: 7, as: app)
            let prompt = try crowd.nextPrompt()
            #expect(prompt.owner == "uid:1000/app:org.example.App" && prompt.requester == nil)
            #expect(throws: KeystoreError.self) {
                try bench.core.passcodes.answerPrompt(request(["id": prompt.id, "approve": true]), in: bench.call(app))
            }
            try bench.answer(prompt, with: nil)
            #expect(call.failure == .authenticationFailed(reason: .refused))
        }
    }

    @Test func evidenceClaimsNoAuthenticatorForAKeyThatAClickOpens() throws {
        try bench.setPasscode("passcode")
        let either = try bench.create(
            "either", Policy(accessibility: .always, authentication: .init([.passcode, .presence], validSeconds: 9)))
        let publicKey = try #require(either.publicKey.flatMap(PublicHalf.init(der:)))
        let claim = try SoftwareClaim(bench.record("either"), publicKey: publicKey)
        #expect(claim.authenticators == 0 && claim.authenticationTimeout == 0)
        #expect(claim.policy?.contains("presence") == true && either.enforcedBy["authentication"] == .daemon)
    }
}
