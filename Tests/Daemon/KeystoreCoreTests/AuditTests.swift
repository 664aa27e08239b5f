import KeystoreAPI
import KeystoreJSON
import Testing

@testable import KeystoreCore

struct AuditTests {
    let bench: Bench

    init() throws { bench = try Bench(.file) }

    private func log(of owner: Owner = .user(Bench.uid)) throws -> [String] {
        try bench.events(100, of: owner).reversed().map { "\($0.operation) \($0.outcome) \($0.caller ?? "self")" }
    }

    @Test func rootsUseOfAnotherOwnersKeyIsAlwaysInThatOwnersLog() throws {
        let key = try bench.create("key")
        try bench.sign(with: key)
        try bench.sign(with: key, as: .user(0))
        #expect(try log() == ["create ok self", "sign ok uid:0"])
    }

    @Test func aStrangersRefusalGoesIntoTheStrangersLog() throws {
        let key = try bench.create("key")
        #expect(failure { try bench.sign(with: key, as: .user(1001)) } != nil)
        #expect(try log() == ["create ok self"])
        #expect(try log(of: .user(1001)) == ["sign PermissionDenied self"])
    }

    @Test(arguments: [(KeyType.p256, 0), (.aes256, 1)])
    func sealingIsAnEventOnlyIfItTakesThePrivateKey(type: KeyType, count: Int) throws {
        try bench.create("box", Policy(maxUses: 9), type: type, purpose: .seal)
        _ = try bench.core.operations.seal(request(["alias": "box", "plaintext": Bytes([1])]), in: bench.call())
        #expect(try log().count { $0 == "seal ok self" } == count)
    }

    @Test func evidenceIsAnEventWhateverThePolicy() throws {
        try bench.create("key")
        _ = try bench.core.attester.attestX509(request(["alias": "key", "challenge": Bytes([1])]), in: bench.call())
        #expect(try log().last == "attest ok self")
    }

    @Test func aFloodOfUsesPushesOutNoApprovalAndNoWrongGuess() throws {
        let asks = try bench.create("asks", Policy(authentication: .init([.polkit]), pinAttempts: 3), pin: "1234")
        bench.machine.state.withLock { $0.verdict = .approved }
        #expect(failure { try bench.sign(with: asks, pin: "0000") } == .wrongPin(attemptsLeft: 2))
        try bench.sign(with: asks, pin: "1234")
        let (plain, expired) = try (
            bench.create("plain", Policy(notBefore: 0)), bench.create("expired", Policy(notAfter: 0))
        )
        for _ in 0...Limits.eventsKept {
            bench.machine.state.withLock { $0.secondsSinceBoot += 1 }
            try bench.sign(with: plain)
            _ = failure { try bench.sign(with: expired) }
        }
        #expect(try bench.events(1000).filter { $0.alias == "asks" }.map(\.outcome) == ["ok", "WrongPin", "ok"])
    }
}
