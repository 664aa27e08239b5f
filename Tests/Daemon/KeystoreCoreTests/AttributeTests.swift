import KeystoreAPI
import KeystoreDatabase
import KeystoreJSON
import Testing

@testable import KeystoreCore

struct AttributeTests {
    @Test func attributesOutlastARestartAndReadWhileLocked() throws {
        let bench = try Bench(.file)
        try bench.setPasscode("passcode")
        let attributes = ["site": "example.org", "note": "two\nlines \u{0}\"é\"", "empty": ""]
        let key = try bench.core.keys.create(
            request([
                "alias": "key", "algorithm": KeyType.p256, "policy": Policy(accessibility: .whenUnlocked),
                "attributes": attributes,
            ]), in: bench.call())
        #expect(key.attributes == attributes)
        try bench.restart()
        #expect(failure { try bench.sign(with: key) } == .deviceLocked)
        #expect(try bench.key("key").attributes == attributes)
        #expect(try bench.setAttributes(["other": "1"], of: "key").attributes == ["other": "1"])
        #expect(try bench.setAttributes([:], of: "key").attributes == [:])
    }

    @Test func anEditedAttributeDamagesItsRecord() throws {
        let bench = try Bench(.file)
        try bench.create("key")
        try bench.setAttributes(["ssh.hosts": "good.example"], of: "key")
        try bench.core.store.write(for: .user(0)) {
            _ = try $0.database.execute("UPDATE keys SET facts = replace(facts, 'good.example', 'evil.example')")
        }
        try bench.restart()
        #expect(failure { _ = try bench.key("key") } == .keyInvalidated(alias: "key", reason: .damaged))
        #expect(try bench.list().keys.map(\.attributes) == [[:]])
    }

    @Test func programsThatEachUpdateTheirOwnAttributeLoseNothing() async throws {
        let bench = try Bench(.file)
        try bench.create("key")
        try bench.setAttributes(["kept": "1", "old": "2"], of: "key")
        try await withThrowingDiscardingTaskGroup { group in
            for number in 0..<16 {
                group.addTask {
                    _ = try bench.core.keys.updateAttributes(
                        request(["alias": "key", "set": ["n\(number)": "x"], "remove": ["old"]]), in: bench.call())
                }
            }
        }
        #expect(try Set(bench.key("key").attributes.keys) == Set((0..<16).map { "n\($0)" } + ["kept"]))
    }

    @Test func theLimitsCountNamesAndValuesAndHoldAfterAnUpdate() throws {
        let bench = try Bench(.file)
        try bench.create("key")
        let many = Dictionary(uniqueKeysWithValues: (0..<32).map { ("n\($0)", "") })
        let large = ["é": String(repeating: "x", count: 8190)]
        let cases = [(many, "attributes of a key", 32), (large, "bytes in attributes", 8192)]
        for (full, what, limit) in cases {
            try bench.setAttributes(full, of: "key")
            let tooMuch = KeystoreError.limitExceeded(what: what, limit: limit)
            #expect(failure { try bench.setAttributes(full.merging(["z": ""]) { $1 }, of: "key") } == tooMuch)
            #expect(
                failure {
                    _ = try bench.core.keys.updateAttributes(
                        request(["alias": "key", "set": ["z": ""]]), in: bench.call())
                } == tooMuch)
            #expect(try bench.key("key").attributes == full)
        }
    }

    @Test(arguments: [[""], ["a\n"], [String(repeating: "n", count: 129)], ["\u{e9}", "e\u{301}"]])
    func namesThatCouldNotBeToldApartAreRefused(names: [String]) {
        #expect(throws: JSONError.self) {
            try Attributes(json: .object(names.map { JSON.Member($0, "value".json) }), .refuseUnknown)
        }
    }

    @Test func aPageOfHeavyKeysFitsOneMessage() throws {
        let bench = try Bench(.file)
        for number in 0..<50 {
            try bench.create("key\(number)")
            try bench.setAttributes(["a": String(repeating: "\u{1}", count: 8191)], of: "key\(number)")
        }
        let first = try bench.list()
        #expect(first.json.text.utf8.count <= Limits.message)
        #expect(
            first.keys.allSatisfy {
                $0.json.text.utf8.count + 2 * Limits.certificateBytes - 4096 < Limits.keyDescription
            })
        #expect(try first.keys.count + bench.list(after: first.next).keys.count == 50)
    }
}
