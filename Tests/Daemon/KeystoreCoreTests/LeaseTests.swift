import KeystoreAPI
import KeystoreCryptography
import KeystoreDatabase
import KeystoreJSON
import KeystoreLease
import KeystorePOSIX
import Testing

@testable import KeystoreCore

/// A key that is leased from an issuer whom the test plays.
private struct Leased {
    let bench: Bench
    let issuer: PrivateKey
    let key: Key

    init(_ kind: BackendKind = .file, lasting seconds: Int? = 1000) throws {
        (bench, issuer) = try (Bench(kind), PrivateKey(generatingOn: .p256))
        key = try bench.create("key", Policy(lease: LeaseTerms(issuer: issuer.publicKey.der, subject: "device")))
        if let seconds { try renew(lease(seconds)) }
    }

    func terms(_ subject: String = "device") -> LeaseTerms {
        LeaseTerms(issuer: issuer.publicKey.der, subject: subject)
    }

    /// The issuer's clock is nowhere near the machine's.
    func lease(_ seconds: Int, for subject: String = "device", as owner: Owner = .user(Bench.uid)) throws -> String {
        let nonce = try bench.core.leases.begin(request(["terms": terms(subject)]), in: bench.call(owner))
        return try Lease.issue(to: subject, nonce: nonce, at: 77, lasting: seconds, policy: JSON([:]), with: issuer)
    }

    @discardableResult
    func renew(_ lease: String, for subject: String = "device", as owner: Owner = .user(Bench.uid)) throws -> Int {
        try bench.core.leases.renew(request(["terms": terms(subject), "lease": lease]), in: bench.call(owner))
    }

    func rejects(_ lease: String, for subject: String = "device", as owner: Owner = .user(Bench.uid)) -> Bool {
        guard case .leaseRejected = failure(of: { try renew(lease, for: subject, as: owner) }) else { return false }
        return true
    }

    /// Moves the wall clock by as much, unless `wall` says otherwise.
    func pass(_ seconds: Int, wall: Int? = nil) {
        bench.machine.state.withLock {
            $0.secondsSinceBoot += seconds
            $0.wall += wall ?? seconds
        }
    }

    func reboot(up seconds: Int, wall: Int) throws {
        bench.stop()
        bench.machine.state.withLock {
            ($0.boots, $0.secondsSinceBoot) = ($0.boots + 1, seconds)
            $0.wall += wall
        }
        try bench.restart()
    }

    /// What a power cut would leave.
    func savedSecondsLeft(of owner: Owner = .user(Bench.uid)) throws -> Int? {
        try bench.core.store.read(for: owner) { try $0.lease(LeaseName(terms(), of: owner))?.secondsLeft }
    }

    /// The seconds left, after checking that the key works exactly if there are some.
    func use(at location: SourceLocation = #_sourceLocation) throws -> Int {
        let refusal = failure { try bench.sign(with: key) }

        let left = try #require(bench.key("key").leaseSecondsLeft)
        #expect(refusal == (left > 0 ? nil : .leaseExpired(alias: "key")), sourceLocation: location)
        return left
    }
}

struct LeaseTimeTests {
    @Test(arguments: [BackendKind.file, .tpm]) func aKeyWorksFromItsFirstLeaseToTheExactEnd(kind: BackendKind) throws {
        let leased = try Leased(kind, lasting: nil)
        #expect(try leased.use() == 0)
        #expect(try leased.renew(leased.lease(1000)) == 1000)
        leased.pass(999)
        #expect(try leased.use() == 1)
        leased.pass(1)
        #expect(try leased.use() == 0)
        try leased.renew(leased.lease(5))
        #expect(try leased.use() == 5)
    }

    @Test func timeCountsFromTheNonceSoALeaseCannotBeSavedUp() throws {
        let leased = try Leased(lasting: nil)
        let (first, second) = try (leased.lease(400), leased.lease(1000))
        leased.pass(400, wall: 0)
        #expect(leased.rejects(first))
        #expect(try leased.renew(second) == 600)
    }

    @Test func aClockSetForwardSpendsTheLeaseAndSettingItBackReturnsNothing() throws {
        let leased = try Leased()
        leased.pass(0, wall: 200)
        #expect(try leased.use() == 800)
        leased.pass(10, wall: -200)
        #expect(try leased.use() == 790)
        leased.pass(0, wall: 1000)
        #expect(try leased.use() == 0)
        leased.pass(0, wall: -1000)
        try leased.bench.restart()
        #expect(try leased.use() == 0)
    }

    @Test(arguments: [(300, 990), (301, 0)]) func moreThanFiveMinutesBackIsARollback(back: Int, left: Int) throws {
        let leased = try Leased()
        leased.pass(10, wall: -back)
        #expect(try leased.use() == left)
        leased.pass(0, wall: back)
        #expect(try leased.use() == left)
        #expect(try leased.renew(leased.lease(50)) == 50)
    }

    @Test func smallStepsBackAddUpToARollback() throws {
        let leased = try Leased()
        let left = try (0..<4).map { _ in
            leased.pass(1, wall: -100)
            return try leased.use()
        }
        #expect(left == [999, 998, 997, 0])
    }

    @Test(arguments: [Int.min, Int.max]) func noSettingOfTheClockOverflows(wall: Int) throws {
        let leased = try Leased()
        leased.bench.machine.state.withLock { $0.wall = wall }
        #expect(try leased.use() == 0)
    }

    @Test(arguments: [(999, 1), (1000, 0), (86_400 * 400, 0)])
    func sleepCountsThoughTheWallClockStandsStill(seconds: Int, left: Int) throws {
        let leased = try Leased()
        leased.pass(seconds, wall: 0)
        #expect(try leased.use() == left)
    }

    @Test func timeWithoutTheDaemonCounts() throws {
        let leased = try Leased()
        leased.bench.stop()
        leased.pass(300, wall: 0)
        try leased.bench.restart()
        #expect(try leased.use() == 700)
    }

    @Test(arguments: [(30, 500, 400), (30, 0, 870), (500, 40, 400), (30, 900, 0), (900, 0, 0), (30, -301, 0)])
    func afterARebootTheClockThatSaysMoreCounts(up: Int, wall: Int, left: Int) throws {
        let leased = try Leased()
        leased.pass(100)
        try leased.reboot(up: up, wall: wall)
        #expect(try leased.use() == left)
    }

    @Test func rebootsWithAFrozenClockAddUp() throws {
        let leased = try Leased()
        let left = try (0..<4).map { _ in
            try leased.reboot(up: 250, wall: 0)
            return try leased.use()
        }
        #expect(left == [750, 500, 250, 0])
    }

    @Test(arguments: [true, false]) func aUseOrALockSavesTheTimeAgainstAPowerCut(byLock: Bool) throws {
        let leased = try Leased()
        try leased.bench.sign(with: leased.key)
        leased.pass(600, wall: 0)
        try byLock ? leased.bench.lock() : leased.bench.sign(with: leased.key)
        // The daemon gets no chance to save before the boot changes.
        leased.bench.machine.state.withLock { ($0.boots, $0.secondsSinceBoot) = (1, 10) }
        try leased.bench.restart()
        #expect(try leased.use() == 390)
    }

    @Test func sleepSavesTheLeaseOfAServiceToo() throws {
        let (leased, service) = try (Leased(lasting: nil), #require(Owner("unit:a.service")))
        try leased.renew(leased.lease(1000, as: service), as: service)
        leased.pass(600, wall: 0)
        #expect(try leased.savedSecondsLeft(of: service) == 1000)
        try leased.bench.core.users.lockAll()
        #expect(try leased.savedSecondsLeft(of: service) == 400)
    }

    @Test func anUnusedLeaseIsSavedPeriodicallyUntilItEnds() throws {
        let leased = try Leased()
        let leases = try Leases(
            store: leased.bench.core.store, audit: leased.bench.core.audit, time: leased.bench.machine,
            saveInterval: .milliseconds(5))
        leases.resume()
        defer { leases.close() }
        for (seconds, left) in [(600, 400), (399, 1), (1, nil)] {
            leased.pass(seconds, wall: 0)
            let deadline = Clocks.monotonic + .seconds(30)
            while try leased.savedSecondsLeft() != left, Clocks.monotonic < deadline {
                Clocks.sleep(for: .milliseconds(5))
            }
            try #require(leased.savedSecondsLeft() == left)
        }
        #expect(try leased.use() == 0)
    }

    @Test func aLeaseThatEndsDuringAPromptRefusesTheCallAndPromptsNoMore() throws {
        let leased = try Leased()
        let (bench, machine) = (leased.bench, leased.bench.machine)
        let key = try bench.create(
            "asks", Policy(authentication: Authentication([.polkit]), lease: leased.terms()))
        machine.state.withLock { ($0.verdict, $0.secondsToAnswer) = (.approved, 600) }
        try bench.sign(with: key)
        #expect(failure { try bench.sign(with: key) } == .leaseExpired(alias: "asks"))
        let afterPrompts = machine.sinceBoot
        #expect(failure { try bench.sign(with: key) } == .leaseExpired(alias: "asks"))
        #expect(machine.sinceBoot == afterPrompts)
    }

    @Test func aBootClockThatRunsBackwardsIsInconsistent() throws {
        let leased = try Leased()
        leased.pass(-1, wall: 0)
        #expect(try leased.use() == 0)
    }
}

struct LeaseRenewalTests {
    @Test func aLeaseIsTakenOnce() throws {
        let leased = try Leased(lasting: nil)
        let lease = try leased.lease(1000)
        try leased.renew(lease)
        leased.pass(10)
        #expect(leased.rejects(lease))
        try leased.bench.restart()
        #expect(leased.rejects(lease))
        #expect(try leased.use() == 990)
    }

    @Test func aNewerLeaseReplacesALongerOneAndVoidsOlderNonces() throws {
        let leased = try Leased()
        let (older, newer) = try (leased.lease(5000), leased.lease(10))
        try leased.renew(newer)
        #expect(leased.rejects(older))
        #expect(try leased.use() == 10)
    }

    @Test(arguments: ["uid:0", "uid:1001", "uid:1000/app:a", "unit:a.service"])
    func aLeaseServesOnlyTheOwnerWhoBeganIt(name: String) throws {
        let (leased, other) = try (Leased(lasting: nil), #require(Owner(name)))
        let (ours, theirs) = try (leased.lease(1000), leased.lease(500, as: other))
        #expect(leased.rejects(ours, as: other))
        #expect(leased.rejects(theirs))
        #expect(try leased.renew(theirs, as: other) == 500)
        #expect(try leased.use() == 0)
        #expect(try leased.renew(ours) == 1000)
    }

    @Test func aLeaseServesOnlyItsSubject() throws {
        let leased = try Leased(lasting: nil)
        let lease = try leased.lease(1000, for: "other")
        #expect(leased.rejects(lease))
        try leased.renew(lease, for: "other")
        #expect(try leased.use() == 0)
    }

    @Test(arguments: ["record", "tag", "owner", "terms"]) func anEditedRowIsExpired(column: String) throws {
        let leased = try Leased(lasting: column == "owner" || column == "terms" ? nil : 1000)
        if column == "owner" { try leased.renew(leased.lease(1000, as: .user(1001)), as: .user(1001)) }
        if column == "terms" { try leased.renew(leased.lease(1000, for: "other"), for: "other") }
        let terms = try LeaseName(leased.terms(), of: .user(Bench.uid)).terms
        let edit: SQL =
            switch column {
            case "record": "UPDATE leases SET record = json_set(record, '$.seconds', 9000)"
            case "tag": "UPDATE leases SET tag = zeroblob(32)"
            case "owner": "UPDATE leases SET owner = 'uid:1000'"
            default: "UPDATE leases SET terms = \(terms)"
            }
        try leased.bench.core.store.write(for: .user(Bench.uid)) { tables in
            try tables.database.execute(edit)
            let count = try tables.database.integer("SELECT changes()")
            #expect(count == 1)
        }
        #expect(try leased.use() == 0)
        try leased.renew(leased.lease(20))
        #expect(try leased.use() == 20)
    }

    @Test func theOldestNonceMakesWay() throws {
        let leased = try Leased(lasting: nil)
        let leases = try (0...Limits.leases).map { _ in try leased.lease(1000) }
        #expect(leased.rejects(leases[0]))
        #expect(try leased.renew(leases[1]) == 1000)
    }

    @Test func anOwnerAndAnAccountHoldALimitedNumberAndExpiredOnesMakeRoom() throws {
        let leased = try Leased(lasting: nil)
        func take(_ subject: Int, as owner: Owner) -> KeystoreError? {
            failure { try leased.renew(leased.lease(9, for: "\(subject)", as: owner), for: "\(subject)", as: owner) }
        }
        let user = Owner.user(Bench.uid)
        for app in try ["a", "b", "c", "d"].map({ try #require(Owner("uid:1000/app:\($0)")) }) {
            for subject in 0..<64 { #expect(take(subject, as: app) == nil) }
            #expect(take(64, as: app) == .limitExceeded(what: "live leases of \(app)", limit: 64))
            #expect(take(0, as: app) == nil)
        }
        #expect(take(0, as: user) == .limitExceeded(what: "live leases of uid:1000", limit: 256))
        #expect(take(0, as: .user(1001)) == nil)
        leased.pass(9)
        #expect(take(0, as: user) == nil)
    }
}
