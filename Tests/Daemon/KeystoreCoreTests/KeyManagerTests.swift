import KeystoreAPI
import KeystorePolicyFiles
import Testing

@testable import KeystoreCore

struct KeyManagerTests {
    @Test(arguments: [
        "uid:", "uid:01", "uid:+1", "uid:4294967296", "uid:1/", "uid:1/app:", "uid:1/app:a/b", "unit:", "unit:a b",
        "UID:1",
    ])
    func anOwnerHasOneSpelling(text: String) { #expect(Owner(text) == nil) }

    @Test func aliasesThatOnlyLookAlikeAreDifferentKeys() throws {
        let bench = try Bench(.file)
        let keys = try ["\u{E9}", "e\u{301}"].map { try bench.create($0) }
        #expect(keys[0].id != keys[1].id)
        for key in keys { try bench.sign(with: key) }
    }

    @Test func anAppHasAQuarterOfItsUsersKeysAndCountsTowardsThem() throws {
        let bench = try Bench(.file) { $0.maxKeys = 80 }
        let app = try #require(Owner("uid:1000/app:a"))
        for number in 0..<20 { try bench.create("\(number)", as: app) }
        #expect(
            failure { try bench.create("more", as: app) }
                == .limitExceeded(what: "keys and secrets of \(app)", limit: 20))
        for number in 0..<60 { try bench.create("\(number)") }
        #expect(failure { try bench.create("more") } == .limitExceeded(what: "keys and secrets of uid:1000", limit: 80))
        try bench.create("more", as: .user(10_000))
        try bench.delete("0", as: app)
        try bench.create("more")
    }

    @Test func changedPrintsEndTheMethodForGoodAndUnreadableOnesDoNot() throws {
        let bench = try Bench(.file)
        let only = try bench.create("only", Policy(authentication: .init([.fingerprint])))
        let either = try bench.create("either", Policy(authentication: .init([.fingerprint, .polkit])))
        func sign(_ key: Key, prints: [UInt8]?, _ verdict: Verdict) -> KeystoreError? {
            bench.machine.state.withLock { ($0.prints, $0.verdict) = (prints, verdict) }
            return failure { try bench.withPrompter(answering: nil) { try bench.sign(with: key) } }
        }
        #expect(sign(only, prints: nil, .approved) == .authenticationRequired(methods: [.fingerprint]))
        #expect(sign(only, prints: [1], .approved) == nil)
        for prints: [UInt8] in [[2], [1]] {
            #expect(
                sign(only, prints: prints, .approved) == .keyInvalidated(alias: "only", reason: .fingerprintsChanged))
            #expect(sign(either, prints: prints, .unavailable) == .authenticationRequired(methods: [.polkit]))
        }
    }

    @Test func aFloodIsCountedAndTheAllowanceComesBackWithTime() throws {
        let bench = try Bench(.file)
        let key = try bench.create("key", Policy(notAfter: 0))
        for _ in 0..<500 { #expect(failure { try bench.sign(with: key) } == .keyNotValidNow(alias: "key")) }
        #expect(bench.machine.state.withLock { $0.events.count } == 1 + Limits.eventBurst)
        bench.machine.state.withLock { $0.secondsSinceBoot += 1 }
        _ = failure { try bench.sign(with: key) }
        let latest = try bench.events(2)
        #expect(latest.map(\.outcome) == ["KeyNotValidNow", "300 refusal events"])
    }
}
