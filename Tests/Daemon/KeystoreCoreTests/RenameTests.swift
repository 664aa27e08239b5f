import KeystoreAPI
import KeystoreJSON
import Testing

@testable import KeystoreCore

struct RenameTests {
    private func attest(_ alias: String, on bench: Bench) throws {
        _ = try bench.core.attester.attestX509(request(["alias": alias, "challenge": Bytes([1])]), in: bench.call())
    }

    private func isDenied(_ body: () throws -> Void) -> Bool {
        if case .permissionDenied = failure(of: body) { true } else { false }
    }

    @Test func onlyTheAliasChangesAndNoKeyIsOverwritten() throws {
        let bench = try Bench(.file)
        try bench.sign(with: bench.create("old", Policy(maxUses: 3)))
        var expected = try bench.setAttributes(["a": "b"], of: "old")
        let other = try bench.create("other")
        for taken in ["other", "old"] {
            #expect(failure { try bench.rename("old", to: taken) } == .keyExists(alias: taken))
        }
        expected.alias = "new"
        #expect(try bench.rename("old", to: "new") == expected)
        #expect(failure { _ = try bench.key("old") } == .keyNotFound(alias: "old"))
        try bench.restart()
        #expect(try bench.list().keys == [expected, other])
    }

    @Test(arguments: ["ssh/key", "pkcs11/key"]) func anAttestedKeyNeverComesWithinAnAdaptersReach(alias: String) throws
    {
        let bench = try Bench(.file)
        try bench.create("devicebind/key")
        try attest("devicebind/key", on: bench)
        #expect(isDenied { try bench.rename("devicebind/key", to: alias) })
        try bench.rename("devicebind/key", to: "halfway")
        try bench.restart()
        #expect(isDenied { try bench.rename("halfway", to: alias) })
        try bench.create("plain")
        try bench.rename("plain", to: alias)
    }

    @Test func aKeyThatWasAttestedWithinAnAdaptersReachMovesOnlyThere() throws {
        let bench = try Bench(.file)
        try bench.create("ssh/a")
        try attest("ssh/a", on: bench)
        try bench.rename("ssh/a", to: "ssh/b")
        #expect(isDenied { try bench.rename("ssh/b", to: "pkcs11/b") })
    }

    @Test func aKeyOfUnknownPastMovesUntilItsOwnerAttestsAnything() throws {
        let bench = try Bench(.file)
        for alias in ["a", "b", "c"] {
            try bench.create(alias)
            try bench.core.store.change(bench.record(alias)) { try $0.changeKey { $0.isUnattested = false } }
        }
        try bench.rename("a", to: "ssh/a")
        try attest("b", on: bench)
        #expect(isDenied { try bench.rename("c", to: "ssh/c") })
    }

    @Test func theLogIsFilteredByEitherAliasAndByTime() throws {
        let bench = try Bench(.file)
        try bench.create("old")
        try bench.create("other")
        bench.machine.state.withLock { $0.wall += 1 }
        try bench.rename("old", to: "new")
        func operations(_ alias: String?, since: Int? = nil) throws -> [String] {
            try bench.core.userStatus.events(request(["alias": alias, "since": since]), in: bench.call()).map(
                \.operation)
        }
        #expect(try operations("old") == ["rename", "create"])
        #expect(try operations("new") == ["rename"])
        #expect(try operations(nil, since: bench.machine.wall) == ["rename"])
        #expect(try operations("other", since: bench.machine.wall) == [])
        let event = try #require(bench.events(1).first)
        #expect(event.newAlias == "new" && event.program == "the test" && event.pid == 1 && event.caller == nil)
    }
}
