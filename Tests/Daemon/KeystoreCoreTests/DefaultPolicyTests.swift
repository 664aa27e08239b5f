import KeystoreAPI
import Testing

@testable import KeystoreCore

struct DefaultPolicyTests {
    @Test func aKeyThatNamesNoAccessibilityWaitsForThePasscodeAfterARestart() throws {
        let bench = try Bench(.file)
        let early = try bench.create("before the passcode")
        try bench.setPasscode("passcode")
        let keys = try [early, bench.create("plain"), bench.create("limited", Policy(maxUses: 5))]
        let open = try bench.create("open", Policy(accessibility: .always))
        #expect(keys[1].enforcedBy == ["accessibility": .cryptography])
        try bench.restart()
        try bench.sign(with: open)
        for key in keys { #expect(failure { try bench.sign(with: key) } == .deviceLocked) }
        try bench.unlock("passcode")
        try bench.keeper.lock(for: bench.request())
        for key in keys { try bench.sign(with: key) }
    }

    @Test(arguments: [
        ("uid:1000", Accessibility.afterFirstUnlock), ("uid:0", .afterFirstUnlock),
        ("uid:1000/app:a", .afterFirstUnlock), ("unit:a.service", .always),
    ])
    func onlyAServiceGetsAlways(owner: String, expected: Accessibility) throws {
        #expect(try Bench(.file).create("key", as: #require(Owner(owner))).policy.accessibility == expected)
    }

    @Test func usesAreEventsOnlyForKeysThatWereGivenAPolicy() throws {
        let bench = try Bench(.file)
        try bench.sign(with: bench.create("plain"))
        try bench.sign(with: bench.create("open", Policy(accessibility: .always)))
        try bench.sign(with: bench.create("named", Policy(accessibility: .afterFirstUnlock)))
        let events = try bench.custodian.events(limit: 10, for: bench.request())
        #expect(events.filter { $0.operation == "sign" }.map(\.alias) == ["named"])
    }

    @Test func aPromptShowsInvisibleCharacters() throws {
        let bench = try Bench(.file)
        let key = try bench.create("cl\u{E9}\u{200B}\u{202E}")
        let record = try bench.custodian.store.record(
            KeyName(owner: .user(Bench.uid), alias: #require(Alias(key.alias))))
        let entry = try PromptBoard.Entry(bench.request(), key: record, operation: .sign, epoch: 0)
        #expect(try PromptBoard().post(entry, offering: [.passcode])?.alias == "cl\u{E9}\\u{200b}\\u{202e}")
    }
}
