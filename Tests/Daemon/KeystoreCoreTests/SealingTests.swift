import KeystoreAPI
import SecretMemory
import Testing

@testable import KeystoreCore

/// Nothing is sealed to a key that could never unseal it.
struct SealingTests {
    let bench: Bench
    let alias: Alias

    init() throws {
        bench = try Bench(.file)
        alias = try #require(Alias("box"))
    }

    private func create(_ algorithm: Algorithm, _ policy: Policy) throws {
        _ = try bench.custodian.create(KeyOrder(alias, algorithm, purpose: .seal, policy: policy), for: bench.request())
    }

    @discardableResult
    private func seal() throws -> SecretBytes {
        SecretBytes(
            copying: try bench.custodian.seal(SecretBytes(copying: [1]), context: [], with: alias, for: bench.request())
        )
    }

    @Test(arguments: [Algorithm.p256, .aes256]) func afterItsLastDay(algorithm: Algorithm) throws {
        try create(algorithm, Policy(notAfter: bench.machine.wall))
        try seal()
        bench.machine.state.withLock { $0.wall += 1 }
        #expect(failure { try seal() } == .keyNotValidNow(alias: "box"))
    }

    @Test func afterItsLastUse() throws {
        try create(.p256, Policy(maxUses: 1))
        _ = try bench.custodian.unseal(seal(), context: [], with: alias, for: bench.request())
        #expect(failure { try seal() } == .keyUsedUp(alias: "box"))
    }

    @Test func withItsLastUse() throws {
        try create(.aes256, Policy(maxUses: 2))
        let sealed = try seal()
        #expect(failure { try seal() } == .keyUsedUp(alias: "box"))
        _ = try bench.custodian.unseal(sealed, context: [], with: alias, for: bench.request())
    }

    @Test func withALastUseThatAnotherCallLeftMeanwhile() throws {
        try create(.aes256, Policy(maxUses: 2))
        let request = try bench.request()
        let before = try bench.custodian.store.record(KeyName(owner: request.owner, alias: alias))
        var overtaken = try Passage(to: before, .seal, for: request, in: bench.custodian)
        try seal()
        #expect(failure { try overtaken.run { _, _ in } } == .keyUsedUp(alias: "box"))
    }

    @Test func afterItsFingersHaveChanged() throws {
        try create(.p256, Policy(authentication: .init([.fingerprint])))
        try seal()
        bench.machine.state.withLock { $0.prints = [2] }
        #expect(failure { try seal() } == .keyInvalidated(alias: "box", reason: .fingerprintsChanged))
    }

    @Test func butAGateThatCanStillOpenIsNoObstacle() throws {
        try create(.p256, Policy(accessibility: .whenUnlocked, notBefore: bench.machine.wall + 1))
        try bench.keeper.lock(for: bench.request())
        #expect(failure { try seal() } == nil)
    }
}
