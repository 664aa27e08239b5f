import KeystoreAPI
import KeystoreCryptography
import KeystoreDatabase
import KeystoreJSON
import SecretMemory
import Testing

@testable import KeystoreCore

/// A record's identity is its id, and its alias is only a label.
struct RecordIdentityTests {
    @Test func aNewAliasOpensNoSecondLaneOfGuesses() throws {
        let bench = try Bench(.tpm)
        let old = try bench.create("old", Policy(pinAttempts: 3), pin: "1234")
        let holder = try GuardHolder(bench.record("old"))
        #expect(failure { try bench.sign(with: old, pin: "0000") } == .wrongPin(attemptsLeft: 2))
        let new = try bench.rename("old", to: "new")
        #expect(try GuardHolder(bench.record("new")) == holder)
        #expect(failure { try bench.sign(with: old, pin: "0000") } == .keyNotFound(alias: "old"))
        #expect(failure { try bench.sign(with: new, pin: "0000") } == .wrongPin(attemptsLeft: 1))
        try bench.sign(with: new, pin: "1234")
        try bench.delete("new")
        #expect(try bench.core.store.read(for: .user(0)) { try $0.guardSlots(onlyReleased: false) } == [])
    }

    @Test func anApprovalFollowsTheRecordAndNotItsAlias() throws {
        let bench = try Bench(.file)
        let policy = Policy(authentication: .init([.polkit], validSeconds: 60))
        let approved = try bench.create("key", policy)
        bench.machine.state.withLock { $0.verdict = .approved }
        try bench.sign(with: approved)
        bench.machine.state.withLock { $0.verdict = .refused }
        try bench.sign(with: bench.rename("key", to: "moved"))
        let newcomer = try bench.create("key", policy)
        #expect(failure { try bench.sign(with: newcomer) } == .authenticationFailed(reason: .refused))
    }

    @Test func aCallThatWaitsKeepsItsRecordWhenAnotherTakesTheAlias() throws {
        let bench = try Bench(.file)
        try bench.setPasscode("passcode")
        let key = try bench.create("key", Policy(authentication: .init([.passcode])))
        try bench.withPrompter {
            try bench.sign(with: key)
        } show: { prompt in
            try bench.rename("key", to: "moved")
            try bench.create("key")
            try bench.answer(prompt, with: "passcode")
        }
    }

    @Test func theSameKeyImportedAgainIsAnotherRecord() throws {
        let bench = try Bench(.file)
        let pkcs8 = try KeyPair(generating: .p256).pkcs8()
        func importKey() throws -> GatedRecord {
            _ = try bench.core.keys.import(request(["alias": "key", "privateKey": pkcs8]), in: bench.call())
            return try bench.record("key")
        }
        let first = try importKey()
        try bench.delete("key")
        #expect(try importKey().key.id == first.key.id)
        #expect(failure { _ = try bench.core.store.latest(first) } == .keyNotFound(alias: "key"))
    }

    @Test func aRowThatIsGivenAnotherIDIsDamaged() throws {
        let bench = try Bench(.file)
        let key = try bench.create("key")
        try bench.core.store.write(for: .user(0)) { _ = try $0.database.execute("UPDATE keys SET id = randomblob(16)") }
        try bench.restart()
        #expect(failure { try bench.sign(with: key) } == .keyInvalidated(alias: "key", reason: .damaged))
    }

    @Test(arguments: [
        (#""policy":{"#, #""policy":{"onTuesdays":true,"#), (#""polkit""#, #""iris""#), (#""p256""#, #""mlDsa""#),
    ])
    func aSoundRecordWithAWordThatThisBuildLacksIsRefused(known: String, newer: String) throws {
        let bench = try Bench(.file)
        let key = try bench.create("key", Policy(authentication: .init([.polkit])))
        let record = try bench.record("key")
        let facts = record.facts.json.text.replacing(known, with: newer)
        try bench.core.store.write(for: .user(0)) { tables in
            let tag = try tables.deviceKey.tag(
                "record", record.id.bytes, Array(key.owner.utf8), Array("key".utf8), Array(facts.utf8), record.payload)
            try tables.database.execute("UPDATE keys SET facts = \(facts), tag = \(tag)")
        }
        try bench.restart()
        bench.machine.state.withLock { $0.verdict = .approved }
        let refusal = try #require(failure { try bench.sign(with: key) })
        #expect(refusal.description.contains("newer keystored"))
    }
}
