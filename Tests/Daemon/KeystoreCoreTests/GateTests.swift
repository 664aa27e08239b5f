import KeystoreAPI
import PolicyFiles
import Testing

@testable import KeystoreCore

struct GateTests {
    typealias Decision = Result<Gate.Step, KeystoreError>

    /// One gate's part of a case, and what that gate alone says of it. Nil lets the call through.
    struct Part {
        let says: Decision?
        let apply: (inout Case) -> Void

        init(_ says: Decision?, _ apply: @escaping (inout Case) -> Void) { (self.says, self.apply) = (says, apply) }
    }

    struct Case {
        var purpose = Purpose.sign
        var operation = KeystoreCore.Operation.sign
        var policy = Policy()
        var origin = Origin.generated
        var uses = 0
        var invalidation: InvalidationReason?
        var situation = Gate.Situation(time: 100, lock: .unlocked)

        func decide() throws -> Decision {
            var facts = KeyFacts(
                id: "", algorithm: .p256, purpose: purpose, securityLevel: .software, publicKey: nil, policy: policy,
                origin: origin, created: 0)
            (facts.uses, facts.invalidation, facts.prints) = (uses, invalidation, [1])
            let key = KeyRecord(
                name: KeyName(owner: .user(1), alias: try #require(Alias("k"))), facts: facts, secret: [])
            return Result { () throws(KeystoreError) in try Gate.nextStep(to: operation, with: key, in: situation) }
        }
    }

    /// The gates in the order in which they must be checked, each with every state that it can be in.
    static func table() -> [[Part]] {
        let allowed: [Purpose: [KeystoreCore.Operation]] = [
            .sign: [.sign, .attest], .seal: [.seal, .unseal, .attest], .agree: [.agree, .attest],
        ]
        let purposes = Purpose.allCases.flatMap { purpose in
            KeystoreCore.Operation.allCases.map { operation in
                Part(allowed[purpose]?.contains(operation) == true ? nil : .failure(.wrongPurpose(alias: "k"))) {
                    ($0.purpose, $0.operation) = (purpose, operation)
                }
            }
        }
        let states = [
            Part(nil) { _ in },
            Part(.failure(.keyInvalidated(alias: "k", reason: .guardLost))) { $0.invalidation = .guardLost },
        ]
        let windows: [(Int?, Int?, Bool)] = [(nil, nil, true), (100, 100, true), (101, nil, false), (nil, 99, false)]
        let dates = windows.map { from, to, isOpen in
            Part(isOpen ? nil : .failure(.keyNotValidNow(alias: "k"))) {
                ($0.policy.notBefore, $0.policy.notAfter) = (from, to)
            }
        }
        let uses = [
            Part(nil) { _ in }, Part(nil) { ($0.policy.maxUses, $0.uses) = (2, 1) },
            Part(.failure(.keyUsedUp(alias: "k"))) { ($0.policy.maxUses, $0.uses) = (2, 2) },
        ]
        let leases = [
            Part(nil) { _ in },
            Part(.failure(.leaseExpired(alias: "k"))) { $0.policy.lease = LeaseTerms(issuer: [], subject: "") },
            Part(nil) { ($0.policy.lease, $0.situation.hasLiveLease) = (LeaseTerms(issuer: [], subject: ""), true) },
        ]
        let open: [Accessibility: [LockState]] = [
            .always: LockState.allCases, .afterFirstUnlock: [.locked, .unlocked], .whenUnlocked: [.unlocked],
        ]
        let locks =
            Accessibility.allCases.flatMap { accessibility in
                LockState.allCases.map { lock in
                    Part(open[accessibility]?.contains(lock) == true ? nil : .success(.unlock)) {
                        ($0.policy.accessibility, $0.situation.lock) = (accessibility, lock)
                    }
                }
            } + [
                Part(.failure(.unsupported(what: "the accessibility new"))) {
                    $0.policy.accessibility = .init(rawValue: "new")
                }
            ]
        let pins = [
            Part(nil) { _ in }, Part(.success(.provePin)) { $0.policy.pinAttempts = 3 },
            Part(nil) { ($0.policy.pinAttempts, $0.situation.hasProvedPin) = (3, true) },
        ]
        let methodSets: [[AuthenticationMethod]] = [[.passcode], [.polkit], [.passcode, .polkit]]
        let approvals =
            [
                Part(nil) { _ in },
                Part(nil) { ($0.policy.authentication, $0.situation.isApproved) = (.init([.polkit]), true) },
            ]
            + methodSets.map { methods in
                Part(.success(.approve(by: methods))) { $0.policy.authentication = .init(methods) }
            }
        return [purposes, states, dates, uses, leases, locks, pins, approvals]
    }

    @Test func theFirstGateThatObjectsDecidesInEveryCombination() throws {
        var (count, wrong) = (0, [String]())
        func visit(_ gates: ArraySlice<[Part]>, _ partial: Case, expecting expected: Decision?) throws {
            guard let gate = gates.first else {
                count += 1
                if try partial.decide() != expected ?? .success(.proceed) { wrong.append("\(partial)") }
                return
            }
            for part in gate {
                var next = partial
                part.apply(&next)
                try visit(gates.dropFirst(), next, expecting: expected ?? part.says)
            }
        }
        try visit(Self.table()[...], Case(), expecting: nil)
        #expect(count == 162_000)
        #expect(wrong.first == nil)
    }

    @Test(arguments: LockState.allCases, [true, false])
    func aFingerIsOfferedOnlyWhileUnlockedAndNotBlocked(lock: LockState, hasFingersLeft: Bool) throws {
        func decide(_ methods: [AuthenticationMethod]) throws -> Decision {
            try Case(
                policy: Policy(accessibility: .always, authentication: .init(methods)),
                situation: .init(time: 0, lock: lock, hasFingersLeft: hasFingersLeft)
            ).decide()
        }
        let isOffered = lock == .unlocked && hasFingersLeft
        let alone: Decision =
            lock == .unlocked ? .failure(.authenticationRequired(methods: [.fingerprint])) : .success(.unlock)
        #expect(try decide([.fingerprint]) == (isOffered ? .success(.approve(by: [.fingerprint])) : alone))
        #expect(
            try decide([.fingerprint, .polkit])
                == .success(.approve(by: isOffered ? [.fingerprint, .polkit] : [.polkit])))
    }

    @Test(arguments: [Policy(accessibility: .afterFirstUnlock), Policy(authentication: .init([.polkit]))])
    func anOwnerWithoutAUserPassesNoGateThatNeedsOne(policy: Policy) throws {
        let decision = try Case(policy: policy, situation: .init(time: 0, lock: nil, isApproved: true)).decide()
        #expect(decision == .failure(.unsupported(what: "this gate for an owner without a user")))
    }

    @Test(arguments: Purpose.allCases) func anImportedKeyIsNeverAttested(purpose: Purpose) throws {
        #expect(try Case(purpose: purpose, operation: .attest).decide() == .success(.proceed))
        let decision = try Case(purpose: purpose, operation: .attest, origin: .imported).decide()
        #expect(decision == .failure(.unsupported(what: "evidence for an imported key")))
        #expect(try Case(origin: .imported).decide() == .success(.proceed))
    }

    @Test func whoMayManageUseAndUnlock() throws {
        let names = ["uid:0", "uid:0/app:a", "uid:1", "uid:1/app:a", "uid:1/app:b", "uid:2", "unit:a.service"]
        for caller in names {
            for target in names {
                let who = Caller(owner: try #require(Owner(caller)), uid: 0, pid: 1, startTime: nil, description: "")
                let owner = try #require(Owner(target))
                let (isSelf, isRoot) = (caller == target, caller == "uid:0")
                let manages = failure { try Gate.checkManagement(by: who, of: owner) } == nil
                #expect(manages == (isSelf || isRoot || target.hasPrefix(caller + "/")), "\(caller) \(target)")
                for operation in KeystoreCore.Operation.allCases {
                    let uses = failure { try Gate.checkUse(operation, by: who, of: owner) } == nil
                    #expect(uses == (isSelf || (isRoot && operation == .sign)), "\(caller) \(target) \(operation)")
                }
                guard case .user = owner else { continue }
                #expect(
                    (failure { _ = try Gate.user(owner, for: who) } == nil) == (isSelf || isRoot), "\(caller) \(target)"
                )
                let looks = failure { _ = try Gate.user(owner, for: who, onlyLooking: true) } == nil
                #expect(looks == (isSelf || isRoot || caller.hasPrefix(target + "/")), "\(caller) \(target)")
            }
        }
    }

    @Test func requirementsRefuseWeakerKeysOnly() {
        var requirements = Requirements()
        (requirements.securityLevel, requirements.accessibility) = (.tpm, .afterFirstUnlock)
        requirements.authentication = [.passcode, .fingerprint]
        func allows(_ level: SecurityLevel, _ accessibility: Accessibility, _ methods: [AuthenticationMethod]?) -> Bool
        {
            let policy = Policy(accessibility: accessibility, authentication: methods.map { .init($0) })
            return failure { try Gate.checkCreation(of: policy, at: level, for: .user(1), under: requirements) } == nil
        }
        #expect(allows(.tpm, .afterFirstUnlock, [.passcode]))
        #expect(allows(.tpm, .whenUnlocked, [.fingerprint, .passcode]))
        #expect(!allows(.software, .whenUnlocked, [.passcode]))
        #expect(!allows(.tpm, .always, [.passcode]))
        #expect(!allows(.tpm, .whenUnlocked, nil))
        #expect(!allows(.tpm, .whenUnlocked, [.passcode, .polkit]))
    }
}
