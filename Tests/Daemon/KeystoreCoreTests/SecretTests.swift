import KeystoreAPI
import KeystoreDatabase
import KeystoreJSON
import KeystorePOSIX
import KeystorePolicyFiles
import SecretMemory
import TestSupport
import Testing

@testable import KeystoreCore

extension Bench {
    @discardableResult
    func setSecret(
        _ name: String, _ value: String? = "value", _ policy: Policy? = nil, attributes: [String: String]? = nil,
        recoverable: Bool? = nil, expect: String? = nil, of owner: Owner? = nil, as caller: Owner = .user(uid)
    ) throws -> Secret {
        try core.secretWriter.set(
            request([
                "name": name, "value": value.map(secret), "policy": policy, "attributes": attributes,
                "recoverable": recoverable, "expect": expect, "owner": owner,
            ]), in: call(caller))
    }

    func value(
        _ name: String, previous: Bool = false, ask: Bool = true, of owner: Owner? = nil, as caller: Owner = .user(uid)
    )
        throws -> String
    {
        let read = try core.secrets.get(
            request(["name": name, "previous": previous, "ask": ask, "owner": owner]), in: call(caller))
        return String(decoding: read.value.disclosed, as: UTF8.self)
    }

    func deleteSecret(_ name: String, as caller: Owner = .user(uid)) throws {
        try core.secrets.delete(request(["name": name]), in: call(caller))
    }

    /// Through pages of three.
    func secrets(with attributes: [String: String] = [:], prefix: String? = nil) throws -> [Secret] {
        var found: [Secret] = []
        var after: String?
        repeat {
            let page = try core.secrets.list(
                request(["attributes": attributes, "prefix": prefix, "after": after, "limit": 3]), in: call())
            found += page.secrets
            after = page.next
        } while after != nil
        return found
    }
}

struct SecretTests {
    private let bench: Bench

    init() throws { bench = try Bench(.file) }

    @Test func aChangeKeepsTheOtherFieldsAndOneEarlierValue() throws {
        let made = try bench.setSecret("a", "one", attributes: ["k": "v"])
        #expect(made.label == "a" && made.contentType == "text/plain" && made.policy == Policy() && !made.hasPrevious)
        #expect(failure { _ = try bench.value("a", previous: true) } == .secretNotFound(name: "a"))
        bench.machine.state.withLock { $0.wall += 5 }
        try bench.setSecret("a", "two")
        try bench.setSecret("a", "three")
        let changed = try bench.setSecret("a", nil, attributes: ["k": "w"])
        #expect(try [bench.value("a"), bench.value("a", previous: true)] == ["three", "two"])
        #expect(changed.created == made.created && changed.modified == made.created + 5)
        #expect(try bench.secrets(with: ["k": "v"]).isEmpty && bench.secrets(with: ["k": "w"]) == [changed])
    }

    @Test func whatIsFixedOrExpectedIsChecked() throws {
        try bench.setSecret("a", "one", Policy(accessibility: .whenUnlocked))
        #expect(failure { try bench.setSecret("a", expect: "absent") } == .secretExists(name: "a"))
        #expect(failure { try bench.setSecret("b", expect: "present") } == .secretNotFound(name: "b"))
        #expect(invalidParameter { try bench.setSecret("b", nil) } == "value")
        #expect(invalidParameter { try bench.setSecret("a", "two", Policy()) } == "policy")
        #expect(invalidParameter { try bench.setSecret("a", recoverable: false) } == "recoverable")
        #expect(invalidParameter { try bench.setSecret("b", "v", Policy(maxUses: 1)) } == "policy.maxUses")
        #expect(try bench.value("a") == "one")
    }

    @Test func aKeyAndASecretShareANameAndAQuotaButNothingElse() throws {
        let bench = try Bench(.file) { $0.maxKeys = 2 }
        let key = try bench.create("a")
        try bench.setSecret("a")
        #expect(failure { try bench.create("b") } == failure { try bench.setSecret("b") })
        #expect(failure { try bench.create("b") } == .limitExceeded(what: "keys and secrets of uid:1000", limit: 2))
        try bench.sign(with: key)
        try bench.delete("a")
        #expect(failure { try bench.sign(with: key) } == .keyNotFound(alias: "a"))
        #expect(try bench.value("a") == "value" && bench.list().keys.isEmpty)
    }

    @Test func aLockClosesValuesAndChangesButNeitherMakingNorSearching() throws {
        try bench.setPasscode("open sesame")
        try bench.setSecret("old", "v", Policy(accessibility: .whenUnlocked))
        try bench.lock()
        try bench.setSecret("new", "v", Policy(accessibility: .whenUnlocked), attributes: ["k": "v"])
        #expect(failure { _ = try bench.value("old") } == .deviceLocked)
        #expect(failure { try bench.setSecret("old", nil, attributes: [:]) } == .deviceLocked)
        #expect(try bench.secrets(with: ["k": "v"]).map(\.enforcedBy) == [["accessibility": .cryptography]])
        try bench.withPrompter {
            #expect(failure { _ = try bench.value("new", ask: false) } == .deviceLocked)
        } show: {
            Issue.record("It asked: \($0)")
        }
        try bench.withPrompter(answering: "open sesame") { #expect((try? bench.value("new")) == "v") }
    }

    @Test func bothValuesFollowEachNewPasscode() throws {
        for value in ["old", "new"] { try bench.setSecret("a", value) }
        try bench.setPasscode("open sesame")
        try bench.setPasscode("close barley", current: "open sesame")
        try bench.restart()
        #expect(failure { _ = try bench.value("a", previous: true) } == .deviceLocked)
        try bench.unlock("close barley")
        #expect(try [bench.value("a"), bench.value("a", previous: true)] == ["new", "old"])
    }

    @Test func anApprovalOutlastsANewValueButNotItsSecret() throws {
        let policy = Policy(authentication: Authentication([.passcode], validSeconds: 60))
        try bench.setPasscode("open sesame")
        try bench.setSecret("a", "one", policy)
        try bench.withPrompter(answering: "open sesame") { #expect((try? bench.value("a")) == "one") }
        try bench.setSecret("a", "two")
        #expect(try [bench.value("a", ask: false), bench.value("a", previous: true, ask: false)] == ["two", "one"])
        try bench.deleteSecret("a")
        try bench.setSecret("a", "three", policy)
        #expect(failure { _ = try bench.value("a", ask: false) } == .authenticationRequired(methods: [.passcode]))
    }

    @Test func aNewValueBeginsNoSecondPromptAndFailsNoApprovedRead() throws {
        try bench.setPasscode("open sesame")
        try bench.setSecret("a", "0", Policy(authentication: Authentication([.passcode], validSeconds: 60)))
        var prompts = 0
        try bench.withPrompter {
            #expect((try? bench.value("a")) == "1")
        } show: { prompt in
            prompts += 1
            try bench.setSecret("a", "1")
            try bench.answer(prompt, with: "open sesame")
        }
        #expect(prompts == 1)

        try Threads.spawn { for number in 2...100 { _ = try? bench.setSecret("a", "\(number)") } }
        var last = 1
        while last < 100 {
            let next = try #require(Int(bench.value("a", ask: false)))
            #expect(next >= last)
            last = next
        }
    }

    @Test func aNameThatIsNoTextEndsNoListing() throws {
        for name in ["a", "b", "c", "d"] { try bench.setSecret(name) }
        try bench.core.store.write(for: .user(0)) {
            _ = try $0.database.execute("UPDATE secrets SET alias = CAST(x'63ff' AS TEXT) WHERE alias = 'c'")
        }
        #expect(try bench.secrets().map(\.name) == ["a", "b", "c\u{FFFD}", "d"])
    }

    @Test func changedPrintsEraseBothValuesOfASecretThatOnlyAFingerOpens() throws {
        for value in ["old", "new"] {
            try bench.setSecret("a", value, Policy(authentication: Authentication([.fingerprint])))
        }
        bench.machine.state.withLock { $0.prints = [2] }
        #expect(failure { _ = try bench.value("a") } == .keyInvalidated(alias: "a", reason: .fingerprintsChanged))
        #expect(try bench.secrets().map { [$0.invalidated, $0.hasPrevious] } == [[true, false]])
    }

    @Test(arguments: [
        ("uid:0", "unit:a.service", true), ("uid:0", "uid:1", false), ("uid:1", "uid:1/app:a", false),
        ("uid:1/app:a", "uid:1", false), ("uid:1", "unit:a.service", false), ("unit:a.service", "unit:a.service", true),
    ])
    func onlyRootReadsAnothersValueAndOnlyAUnits(reader: String, holder: String, isAllowed: Bool) throws {
        let (caller, owner) = try (#require(Owner(reader)), #require(Owner(holder)))
        try bench.setSecret("a", of: owner, as: .user(0))
        let error = failure { _ = try bench.value("a", of: owner, as: caller) }
        #expect(isAllowed ? error == nil : error?.wire.name == "org.varlink.service.PermissionDenied")
    }

    @Test func aSecretIsRecoverableUnlessACopyWouldEscapeSomething() throws {
        let polkit = Policy(authentication: Authentication([.polkit]))
        #expect(try bench.setSecret("a").recoverable && !bench.setSecret("b", recoverable: false).recoverable)
        #expect(try !bench.setSecret("c", "v", polkit).recoverable)
        #expect(invalidParameter { try bench.setSecret("d", "v", polkit, recoverable: true) } == "recoverable")
    }

    @Test(arguments: [BackendKind.file, .tpm])
    func requiringTheTPMAsksForAStoreOnOne(kind: BackendKind) throws {
        let bench = try Bench(kind) { $0.requirements.securityLevel = .tpm }
        #expect((try? bench.setSecret("a"))?.recoverable == (kind == .tpm ? false : nil))
        #expect(
            failure { try bench.setSecret("b", recoverable: true) }?.wire.name == "org.varlink.service.PermissionDenied"
        )
    }

    @Test func aSearchFindsJustWhatAScanWould() throws {
        var random = SeededGenerator(seed: 1)
        func attributes() -> [String: String] {
            ["a", "b", "c"].reduce(into: [:]) { $0[$1] = [nil, "", "x", "y"][random.number(below: 4)] }
        }
        var model: [String: [String: String]] = [:]
        try bench.setSecret("0/0", attributes: ["a": "x"], as: .user(1001))
        for _ in 0..<150 {
            let name = "\(random.number(below: 2))/\(random.number(below: 15))"
            if model[name] != nil, random.number(below: 4) == 0 {
                try bench.deleteSecret(name)
                model[name] = nil
            } else {
                model[name] = attributes()
                try bench.setSecret(name, attributes: model[name])
            }
            let (wanted, prefix) = (attributes(), ["", "1/"][random.number(below: 2)])
            let expected = model.filter { name, has in name.hasPrefix(prefix) && wanted.allSatisfy { has[$0] == $1 } }
            #expect(try bench.secrets(with: wanted, prefix: prefix).map(\.name) == expected.keys.sorted())
        }
    }

    @Test(arguments: [
        ("DELETE FROM secret_index" as SQL, false), ("UPDATE secrets SET terms = 'junk'", false),
        ("UPDATE secrets SET previous = secret, secret = previous", true), ("DELETE FROM secrets", true),
    ])
    func damageNeverEmptiesASearch(edit: SQL, isDamaged: Bool) throws {
        for value in ["old", "new"] { try bench.setSecret("a", value, attributes: ["k": "v"]) }
        try bench.core.store.write(for: .user(0)) { _ = try $0.database.execute(edit) }
        try bench.restart()
        #expect(try bench.secrets(with: ["k": "v"]).map(\.damaged) == [isDamaged])
        #expect((try? bench.value("a")) == (isDamaged ? nil : "new"))
        try bench.deleteSecret("a")
        #expect(try bench.secrets(with: ["k": "v"]).isEmpty)
    }

    @Test func readsAndChangesAreEventsThatPushOutNoneOfAKey() throws {
        try bench.create("key")
        for _ in 0...Limits.eventsKept {
            bench.machine.state.withLock { $0.secondsSinceBoot += 1 }
            try bench.setSecret("a")
            _ = try bench.value("a")
        }
        try bench.deleteSecret("a")
        let operations = try bench.events(1000).map(\.operation)
        #expect(operations.prefix(3) == ["deleteSecret", "getSecret", "setSecret"] && operations.last == "create")
    }
}
