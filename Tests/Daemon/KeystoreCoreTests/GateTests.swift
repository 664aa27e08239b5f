import KeystoreAPI
import KeystorePolicyFiles
import Testing

@testable import KeystoreCore

struct GateTests {
    typealias Decision = Result<Step, KeystoreError>

    /// `Gate.Step` without its permit, which no test can make.
    enum Step: Equatable {
        case unlock, provePin, proceed
        case approve(by: [KeystoreCore.Method])
    }

    /// One gate's part of a case, and what that gate alone says of it. Nil lets the call through.
    struct Part {
        let says: Decision?
        let apply: (inout Case) -> Void

        init(_ says: Decision?, _ apply: @escaping (inout Case) -> Void) { (self.says, self.apply) = (says, apply) }
    }

    struct Case {
        var purpose = KeyPurpose.sign
        var operation = KeystoreCore.Operation.sign
        var type = KeyType.p256
        var restrictions: [Restriction] = []
        var origin = KeyOrigin.generated
        var uses = 0
        var invalidation: InvalidationReason?
        var situation = Gate.Situation(time: 100, lock: .unlocked)

        func step() throws -> Gate.Step {
            let key = KeyFacts(id: "", type: type, purpose: purpose, level: .software, publicKey: nil, origin: origin)
            let facts = RecordFacts(
                content: .key(key), restrictions: Restrictions(restrictions), created: 0, prints: [1], uses: uses,
                invalidation: invalidation)
            let record = GatedRecord(
                id: RecordID(bytes: []), owner: .user(1), alias: try #require(Alias("k")), facts: facts, payload: [])
            return try Gate.nextStep(to: operation, with: record, in: situation)
        }

        func decide() throws -> Decision {
            Result {
                switch try step() {
                case .unlock: .unlock
                case .provePin: .provePin
                case .approve(let methods): .approve(by: methods)
                case .proceed: .proceed
                }
            }.mapError(KeystoreError.init)
        }

        func permit() throws -> Permit? {
            if case .proceed(let permit) = try step() { permit } else { nil }
        }
    }

    /// The gates in the order in which they must be checked, each with every state that it can be in.
    static func table() -> [[Part]] {
        let allowed: [KeyPurpose: [KeystoreCore.Operation]] = [
            .sign: [.sign, .attest, .restrict], .seal: [.seal, .unseal, .attest, .restrict],
            .agree: [.agree, .attest, .restrict], .decrypt: [.decrypt, .attest, .restrict],
        ]
        let purposes = KeyPurpose.allCases.flatMap { purpose in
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
        let early = Decision.failure(.keyNotValidNow(alias: "k"))
        let dates = [
            Part(nil) { _ in }, Part(nil) { $0.restrictions += [.notBefore(100), .notAfter(100)] },
            Part(early) { $0.restrictions += [.notBefore(101)] }, Part(early) { $0.restrictions += [.notAfter(99)] },
        ]
        let uses =
            [Part(nil) { _ in }]
            + [1, 2].map { used in
                Part(used == 2 ? .failure(.keyUsedUp(alias: "k")) : nil) {
                    $0.restrictions += [.maxUses(2)]
                    $0.uses = used
                }
            }
        let leases =
            [Part(nil) { _ in }]
            + [false, true].map { isLive in
                Part(isLive ? nil : .failure(.leaseExpired(alias: "k"))) {
                    $0.restrictions += [.lease(LeaseTerms(issuer: [], subject: ""))]
                    $0.situation.hasLiveLease = isLive
                }
            }
        let open: [AccessClass: [LockState]] = [
            .always: LockState.allCases, .afterFirstUnlock: [.locked, .unlocked], .whenUnlocked: [.unlocked],
        ]
        let locks = AccessClass.allCases.flatMap { access in
            LockState.allCases.map { lock in
                Part(open[access]?.contains(lock) == true ? nil : .success(.unlock)) {
                    $0.restrictions += [.accessibility(access)]
                    $0.situation.lock = lock
                }
            }
        }
        let pins =
            [Part(nil) { _ in }]
            + [false, true].map { isProved in
                Part(isProved ? nil : .success(.provePin)) {
                    $0.restrictions += [.pinAttempts(3)]
                    $0.situation.hasProvedPin = isProved
                }
            }
        let asked: [([KeystoreCore.Method], Bool)] = [
            ([.polkit], true), ([.passcode], false), ([.polkit], false), ([.passcode, .polkit], false),
        ]
        let approvals =
            [Part(nil) { _ in }]
            + asked.map { methods, isApproved in
                Part(isApproved ? nil : .success(.approve(by: methods))) {
                    $0.restrictions += [.authentication(methods, validSeconds: 0)]
                    $0.situation.isApproved = isApproved
                }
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
        #expect(count == 311_040)
        #expect(wrong.first == nil)
    }

    @Test(arguments: LockState.allCases, [true, false])
    func aFingerIsOfferedOnlyWhileUnlockedAndNotBlocked(lock: LockState, hasFingersLeft: Bool) throws {
        func decide(_ methods: [KeystoreCore.Method]) throws -> Decision {
            try Case(
                restrictions: [.authentication(methods, validSeconds: 0)],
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

    @Test(arguments: [Restriction.accessibility(.afterFirstUnlock), .authentication([.polkit], validSeconds: 0)])
    func anOwnerWithoutAUserPassesNoGateThatNeedsOne(restriction: Restriction) throws {
        let decision = try Case(restrictions: [restriction], situation: .init(time: 0, lock: nil, isApproved: true))
            .decide()
        #expect(decision == .failure(.unsupported(what: "this gate for an owner without a user")))
    }

    @Test(arguments: KeyPurpose.allCases) func anImportedKeyIsNeverAttested(purpose: KeyPurpose) throws {
        #expect(try Case(purpose: purpose, operation: .attest).decide() == .success(.proceed))
        let decision = try Case(purpose: purpose, operation: .attest, origin: .imported).decide()
        #expect(decision == .failure(.unsupported(what: "evidence for an imported key")))
        #expect(try Case(origin: .imported).decide() == .success(.proceed))
    }

    @Test func whoMayManageUseAndUnlock() throws {
        let names = ["uid:0", "uid:0/app:a", "uid:1", "uid:1/app:a", "uid:1/app:b", "uid:2", "unit:a.service"]
        var attesting = Requirements()
        attesting.allowsAttestation = true
        for caller in names {
            for target in names {
                let who = Caller(owner: try #require(Owner(caller)), uid: 0, process: nil)
                let owner = try #require(Owner(target))
                let (isSelf, isRoot) = (caller == target, caller == "uid:0")
                let manages = failure { try Gate.checkManagement(by: who, of: owner) } == nil
                #expect(manages == (isSelf || isRoot || target.hasPrefix(caller + "/")), "\(caller) \(target)")
                for operation in KeystoreCore.Operation.allCases {
                    let uses = failure { try Gate.checkUse(operation, by: who, of: owner, under: attesting) } == nil
                    let ofRoot: [KeystoreCore.Operation] =
                        [.sign, .seal] + (target.hasPrefix("unit:") ? [.getSecret] : [])
                    #expect(
                        uses == (isSelf || (isRoot && ofRoot.contains(operation))),
                        "\(caller) \(target) \(operation)")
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
        func allows(_ level: KeyLevel, _ access: AccessClass, _ methods: [KeystoreCore.Method]?) -> Bool {
            let restrictions = Restrictions(
                [.accessibility(access)] + (methods.map { [.authentication($0, validSeconds: 0)] } ?? []))
            return failure { try Gate.checkRequirements(requirements, of: restrictions, at: level) } == nil
        }
        #expect(allows(.tpm, .afterFirstUnlock, [.passcode]))
        #expect(allows(.tpm, .whenUnlocked, [.fingerprint, .passcode]))
        #expect(!allows(.software, .whenUnlocked, [.passcode]))
        #expect(!allows(.tpm, .always, [.passcode]))
        #expect(!allows(.tpm, .whenUnlocked, nil))
        #expect(!allows(.tpm, .whenUnlocked, [.passcode, .polkit]))
    }

    @Test func onlyAKeyThatAsksForNothingStaysOpen() throws {
        func permit(_ restriction: Restriction) throws -> Permit {
            let situation = Gate.Situation(time: 0, lock: .unlocked, hasProvedPin: true, isApproved: true)
            return try #require(try Case(restrictions: [restriction], situation: situation).permit())
        }
        let permits = try [
            permit(.accessibility(.afterFirstUnlock)), permit(.accessibility(.whenUnlocked)), permit(.pinAttempts(3)),
            permit(.authentication([.polkit], validSeconds: 9)),
        ]
        #expect(permits.map(\.staysOpen) == [true, true, false, false])
        #expect(permits.map(\.endsAtLock) == [false, true, false, true])
        #expect(permits.map(\.approvalSeconds) == [0, 0, 0, 9])
    }

    @Test(arguments: [
        (KeystoreCore.Operation.seal, KeyType.p256, false), (.seal, .aes256, true), (.unseal, .p256, true),
        (.attest, .p256, false),
    ])
    func aUseIsSpentOnlyOnThePrivateKey(operation: KeystoreCore.Operation, type: KeyType, spends: Bool) throws {
        let permit = try Case(purpose: .seal, operation: operation, type: type, restrictions: [.maxUses(5)]).permit()
        #expect(permit?.spendsUse == spends)
    }

    @Test(arguments: [("uid:1", true), ("uid:1/app:a", false), ("unit:a.service", false)])
    func onlyAnOrdinaryProcessAttestsUnlessThePolicySays(name: String, byDefault: Bool) throws {
        let owner = try #require(Owner(name))
        for allowed in [nil, true, false] {
            var requirements = Requirements()
            requirements.allowsAttestation = allowed
            let refusal = failure { try Gate.checkUse(.attest, by: caller(owner), of: owner, under: requirements) }
            #expect((refusal == nil) == allowed ?? byDefault)
        }
    }

    @Test func polkitIsNotAskedForRootNorForAnotherUsersProcess() {
        let asks = [(1, 1), (1, 0), (0, 0)].map { (user: UInt32, process: UInt32) in
            Gate.canAsk(user, by: .polkit, for: caller(.user(process)), prints: .unknown, passcodeAttemptsLeft: 0)
        }
        #expect(asks == [true, false, false])
    }

    @Test func onlyOnePromptAtATimeTakesAFinger() {
        #expect(
            Gate.methods([.fingerprint, .passcode], besidePromptsOffering: [.passcode, .fingerprint]) == [.passcode])
        #expect(Gate.methods([.fingerprint], besidePromptsOffering: [.passcode, .polkit]) == [.fingerprint])
    }
}
