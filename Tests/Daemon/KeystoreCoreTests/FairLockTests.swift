import KeystorePOSIX
import Testing

@testable import KeystoreCore

@Suite(.timeLimit(.minutes(1)))
struct FairLockTests {
    private let entered = Monitor<[String]>([])
    private let mayLeave = Monitor(false)

    /// Returns once the thread holds the lock or waits for it.
    private func start(_ key: String, on lock: FairLock<String>) throws {
        let before = entered.read(\.count) + lock.waiting
        try Threads.spawn {
            try? lock.withLock(for: key) {
                entered.change { $0.append(key) }
                mayLeave.wait { $0 ? () : nil }
            }
        }
        while entered.read(\.count) + lock.waiting == before { Clocks.sleep(for: .milliseconds(1)) }
    }

    private func finish(_ count: Int) -> String {
        mayLeave.change { $0 = true }
        return entered.wait { $0.count == count ? $0.joined() : nil }
    }

    @Test func keysTakeTurnsHoweverManyThreadsTheyBring() throws {
        let lock = FairLock<String>(.databaseQueue, capacity: 1)
        for key in "aaaabbc" { try start(String(key), on: lock) }
        #expect(finish(7) == "abcabaa")
    }

    @Test(arguments: [(2, "ab"), (Int.max, "abc")])
    func eachKeyIsHeldOnceAndNoMoreThanTheCapacity(capacity: Int, holders: String) throws {
        let lock = FairLock<String>(.hashing, capacity: capacity)
        for key in "aabc" { try start(String(key), on: lock) }
        #expect(entered.read { $0.joined() } == holders)
        #expect(finish(4).sorted() == Array("aabc"))
        #expect(try lock.withLock(for: "a") { lock.waiting } == 0)
    }
}
