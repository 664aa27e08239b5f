import KeystoreAPI
import KeystoreJSON
import SecretMemory
import Testing

@testable import KeystoreCore

/// Nothing is sealed to a key that could never unseal it.
struct SealingTests {
    let bench: Bench

    init() throws { bench = try Bench(.file) }

    private func create(_ type: KeyType, _ policy: Policy) throws {
        try bench.create("box", policy, type: type, purpose: .seal)
    }

    @discardableResult
    private func seal() throws -> Bytes {
        Bytes(try bench.core.operations.seal(request(["alias": "box", "plaintext": Bytes([1])]), in: bench.call()))
    }

    private func unseal(_ sealed: Bytes, context: [UInt8] = []) throws {
        let plaintext = try bench.core.operations.unseal(
            request(["alias": "box", "sealed": sealed, "context": Bytes(context)]), in: bench.call())
        #expect(plaintext.disclosed == [1])
    }

    @Test(arguments: [KeyType.p256, .aes256]) func afterItsLastDay(type: KeyType) throws {
        try create(type, Policy(notAfter: bench.machine.wall))
        try seal()
        bench.machine.state.withLock { $0.wall += 1 }
        #expect(failure { try seal() } == .keyNotValidNow(alias: "box"))
    }

    @Test func afterItsLastUse() throws {
        try create(.p256, Policy(maxUses: 1))
        try unseal(seal())
        #expect(failure { try seal() } == .keyUsedUp(alias: "box"))
    }

    @Test func withItsLastUse() throws {
        try create(.aes256, Policy(maxUses: 2))
        let sealed = try seal()
        #expect(failure { try seal() } == .keyUsedUp(alias: "box"))
        try unseal(sealed)
    }

    @Test func withALastUseThatAnotherCallLeftMeanwhile() throws {
        try create(.aes256, Policy(maxUses: 2))
        let use = KeyUse(alias: try #require(Alias("box")))
        let refusal = failure {
            try bench.core.operations.authorization.withKey(use, for: .seal, in: bench.call()) { _ in
                try seal()
                return .withOpenKey { _, _ in }
            }
        }
        #expect(refusal == .keyUsedUp(alias: "box"))
    }

    @Test func andAFailedUnsealingSpendsAUse() throws {
        try create(.p256, Policy(maxUses: 2))
        #expect(failure { try unseal(seal(), context: [9]) } == .unsealFailed)
        #expect(try bench.key("box").usesLeft == 1)
    }

    @Test func afterItsFingersHaveChanged() throws {
        try create(.p256, Policy(authentication: .init([.fingerprint])))
        try seal()
        bench.machine.state.withLock { $0.prints = [2] }
        #expect(failure { try seal() } == .keyInvalidated(alias: "box", reason: .fingerprintsChanged))
    }

    @Test func butAGateThatCanStillOpenIsNoObstacle() throws {
        try create(.p256, Policy(accessibility: .whenUnlocked, notBefore: bench.machine.wall + 1))
        try bench.lock()
        #expect(failure { try seal() } == nil)
    }
}
