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
        try bench.lock()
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
        let events = try bench.events(10)
        #expect(events.filter { $0.operation == "sign" }.map(\.alias) == ["named"])
    }
}
