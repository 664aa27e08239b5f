import KeystoreAPI
import KeystoreDatabase
import KeystoreJSON
import KeystorePOSIX
import Testing

@testable import KeystoreCore

struct UseTimesTests {
    let bench: Bench
    let key: Key

    init() throws {
        bench = try Bench(.file)
        key = try bench.create("key")
    }

    /// Returns the time of the signature.
    @discardableResult
    private func sign(after seconds: Int, with other: Key? = nil) throws -> Int {
        bench.machine.state.withLock { $0.wall += seconds }
        try bench.sign(with: other ?? key)
        return bench.machine.wall
    }

    private func stored() throws -> Int? {
        let store = try bench.core.store
        while !store.writeQueue.isEmpty { store.writeQueue.finish() }
        let record = try bench.record("key")
        return try store.read(for: .user(0)) { try $0.latest(record) }.lastUsed
    }

    private func changes() throws -> Int { try bench.core.store.read(for: .user(0)) { $0.database.totalChanges } }

    @Test func memoryIsExactAndTheStoreLessThanAnHourBehind() throws {
        #expect(key.lastUsed == nil)
        let first = try sign(after: 5)
        #expect(try stored() == first)
        let before = try changes()
        let second = try sign(after: 3000)
        #expect(try bench.key("key").lastUsed == second)
        #expect(try bench.list().keys.first?.lastUsed == second)
        #expect(try stored() == first)
        #expect(try changes() == before)
        #expect(try sign(after: 600) == stored())
        #expect(try sign(after: -7200) == stored())
    }

    @Test func closingSavesTheExactTime() throws {
        try sign(after: 0)
        _ = try stored()
        let last = try sign(after: 10)
        try bench.restart()
        #expect(try bench.key("key").lastUsed == last)
    }

    @Test func theTimeOfAKeyThatFellIdleIsSavedWithinTheHour() throws {
        try sign(after: 0)
        _ = try stored()
        let last = try sign(after: 10)
        try sign(after: 3600, with: bench.create("busy"))
        #expect(try stored() == last)
    }

    @Test func aSignatureWaitsForNoWrite() throws {
        try sign(after: 0)
        _ = try stored()
        let core = try bench.core
        let done = Monitor<Int?>(nil)
        try core.store.read(for: .user(0)) { _ in
            try Threads.spawn {
                let time = try? sign(after: 3600)
                done.change { $0 = time ?? -1 }
            }
            let time = done.wait(until: Clocks.monotonic + .seconds(60)) { $0 }
            #expect(time == bench.machine.wall)
        }
        #expect(try stored() == bench.machine.wall)
    }

    @Test func aDeletedKeyLeavesNoTimeEvenIfOneWasYetToBeSaved() throws {
        try sign(after: 0)
        _ = try stored()
        try sign(after: 10)
        try bench.delete("key")
        try bench.restart()
        #expect(try bench.core.store.read(for: .user(0)) { try $0.database.integer("SELECT count(*) FROM uses") } == 0)
    }

    @Test func aKeyWorksThoughTheTimesCanBeNeitherReadNorWritten() throws {
        try bench.core.store.write(for: .user(0)) { _ = try $0.database.execute("DROP TABLE uses") }
        try bench.restart()
        let time = try sign(after: 0)
        #expect(try stored() == nil)
        #expect(try bench.list().keys.first?.lastUsed == time)
    }

    @Test(arguments: [Int.min, Int.max])
    func anAbsurdTimeInTheStoreIsNone(time: Int) throws {
        try bench.core.store.write(for: .user(0)) {
            _ = try $0.database.execute("REPLACE INTO uses SELECT id, \(time) FROM keys")
        }
        try bench.restart()
        #expect(try bench.list().keys.first?.lastUsed == nil)
        #expect(try sign(after: 0) == stored())
    }

    @Test func pastItsCapacityItForgetsOnlyWhatTheStoreHasToAnHour() throws {
        let store = try bench.core.store
        let times = UseTimes(store: store, time: bench.machine, capacity: 2)
        let aliases = try (0..<20).map { try bench.create("key\($0)").alias }
        func useAll() throws -> [Int?] {
            for alias in aliases { times.noteUse(of: try bench.record(alias)) }
            _ = try stored()
            return try aliases.map { times.lastUse(of: try bench.record($0)) }
        }
        let first = bench.machine.wall
        #expect(try useAll().allSatisfy { $0 == first })
        let second = try sign(after: 10)
        _ = try useAll()
        let more = try (20..<80).map { try bench.create("key\($0)").alias }
        for alias in more {
            times.noteUse(of: try bench.record(alias))
            _ = try stored()
        }
        #expect(try aliases.allSatisfy { times.lastUse(of: try bench.record($0)) == first })
        #expect(try more.allSatisfy { times.lastUse(of: try bench.record($0)) == second })
    }

    @Test func onlyAUseThatSucceedsCounts() throws {
        try bench.restrict("key", to: Policy(pinAttempts: 3), pin: "1234")
        _ = try bench.core.attester.attestX509(request(["alias": "key", "challenge": Bytes([1])]), in: bench.call())
        #expect(failure { try bench.sign(with: key, pin: "0000") } != nil)
        #expect(try bench.key("key").lastUsed == nil)
    }
}
