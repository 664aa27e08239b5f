import KeystoreAPI
import KeystoreJSON
import TestSupport
import Testing

@testable import KeystoreCore

/// `Gate.restricting`, judged by what `Gate.nextStep` then allows.
struct StricterTests {
    /// Somebody who tries a key: when, in what state, and with what to offer.
    private struct Attempt {
        var situation: Gate.Situation
        let uses: Int
        let wrongPins: Int
        let lease: LeaseTerms?
        let changedPCR: Int
        let methods: [KeystoreCore.Method]
        /// How long ago the user approved, and by what.
        let approval: (age: Int, method: KeystoreCore.Method)?

        func succeeds(under policy: Restrictions) throws -> Bool {
            guard policy.pcrs?.contains(changedPCR) != true, wrongPins < policy.pinAttempts ?? .max else {
                return false
            }
            var trial = GateTests.Case(restrictions: policy.all, uses: uses, situation: situation)
            trial.situation.hasLiveLease = lease == policy.lease
            trial.situation.isApproved =
                approval.map { $0.age < policy.validSeconds && policy.methods.contains($0.method) } ?? false
            return switch try trial.decide() {
            case .success(.proceed): true
            case .success(.approve(let offered)): offered.contains(where: methods.contains)
            case .success(.unlock), .success(.provePin), .failure: false
            }
        }
    }

    private struct Dice {
        var generator: SeededGenerator

        mutating func number() -> Int { generator.number(below: 3) }
        mutating func isRare() -> Bool { generator.number(below: 4) == 0 }
        mutating func one<Value>(of values: [Value]) -> Value { values[generator.number(below: values.count)] }
        mutating func some<Value>(of values: [Value]) -> [Value] { [one(of: values)] + values.filter { _ in isRare() } }
        mutating func terms() -> LeaseTerms { LeaseTerms(issuer: [one(of: [1, 2])], subject: one(of: ["a", "b"])) }

        mutating func policy() -> Restrictions {
            Restrictions(Restriction.Name.allCases.compactMap { isRare() ? restriction($0) : nil })
        }

        mutating func restriction(_ name: Restriction.Name) -> Restriction {
            switch name {
            case .notBefore: .notBefore(number())
            case .notAfter: .notAfter(number())
            case .maxUses: .maxUses(number() + 1)
            case .pinAttempts: .pinAttempts(number() + 1)
            case .lease: .lease(terms())
            case .pcrs: .pcrs(some(of: [0, 1, 2]))
            case .accessibility: .accessibility(one(of: AccessClass.allCases))
            case .authentication: .authentication(some(of: KeystoreCore.Method.allCases), validSeconds: number())
            }
        }

        mutating func attempt() -> Attempt {
            Attempt(
                situation: .init(
                    time: number(), lock: one(of: LockState.allCases), hasProvedPin: !isRare(),
                    hasFingersLeft: !isRare()),
                uses: number(), wrongPins: number(), lease: isRare() ? nil : terms(),
                changedPCR: one(of: [0, 1, 2, 9]),
                methods: some(of: KeystoreCore.Method.allCases),
                approval: isRare() ? (number(), one(of: KeystoreCore.Method.allCases)) : nil)
        }
    }

    @Test(arguments: [1, 2] as [UInt64]) func noAcceptedChangeAllowsAUseThatWasRefused(seed: UInt64) throws {
        var dice = Dice(generator: SeededGenerator(seed: seed))
        var replaced: Set<Restriction.Name> = []
        var allowed = 0
        for _ in 0..<800 {
            let name = dice.one(of: Restriction.Name.allCases)
            let old = Restrictions([dice.restriction(name)] + dice.policy().all)
            let changes = Restrictions([dice.restriction(name)] + dice.policy().all)
            guard let new = try? Gate.restricting(old, by: changes) else { continue }
            replaced.insert(name)
            for _ in 0..<60 {
                let attempt = dice.attempt()
                guard try attempt.succeeds(under: new) else { continue }
                allowed += 1
                try #require(try attempt.succeeds(under: old), "\(old.json.text) by \(changes.json.text): \(attempt)")
                try #require(try attempt.succeeds(under: changes), "\(changes.json.text) was ignored: \(attempt)")
            }
        }
        #expect(replaced.count == Restriction.Name.allCases.count && allowed > 500)
    }

    @Test func aSubjectThatOnlyLooksTheSameIsAnotherLease() {
        let terms = ["\u{e9}", "e\u{301}"].map { Restrictions([.lease(LeaseTerms(issuer: [1], subject: $0))]) }
        #expect(invalidParameter { _ = try Gate.restricting(terms[0], by: terms[1]) } == "policy.lease")
    }

    @Test func pcrsAreNeverAdded() throws {
        for old in [Restrictions([]), Restrictions([.pcrs([7])])] {
            let refusal = failure { _ = try Gate.restricting(old, by: Restrictions([.pcrs([0, 7])])) }
            #expect(refusal?.wire.name == "io.keystored.Keys.Unsupported")
        }
        #expect(
            try Gate.restricting(Restrictions([.pcrs([0, 7])]), by: Restrictions([.pcrs([7, 0])])).pcrs == [0, 7])
    }
}
