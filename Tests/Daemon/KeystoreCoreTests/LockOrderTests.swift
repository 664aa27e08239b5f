import Testing

@testable import KeystoreCore

/// Every other test of the core, and every end-to-end test, runs with this check too.
struct LockOrderTests {
    @Test func locksMayBeTakenInOrderAndAgainOnceReleased() throws {
        let (outer, inner) = (FairLock<Int>(.guesses), RankedLock(.user, 7))
        for _ in 0..<2 { #expect(try outer.withLock(for: 0) { inner.withLock { $0 } } == 7) }
    }

    #if DEBUG
        @Test func anEarlierLockUnderALaterOneStopsTheProcess() async {
            let result = await #expect(processExitsWith: .failure, observing: [\.standardErrorContent]) {
                RankedLock(.user, ()).withLock { _ in RankedMonitor(.database, ()).read { _ in } }
            }
            let complaint = String(decoding: result?.standardErrorContent ?? [], as: UTF8.self)
            #expect(complaint.contains("database is taken out of order"))
        }

        @Test func soDoesAnyLockUnderOneOfTheLastPart() async {
            await #expect(processExitsWith: .failure) {
                RankedLock(.recordCache, ()).withLock { _ in RankedLock(.audit, ()).withLock { _ in } }
            }
        }

        @Test func soDoTwoLocksOfOneRank() async {
            await #expect(processExitsWith: .failure) {
                let guesses = FairLock<Int>(.guesses)
                try? guesses.withLock(for: 1) { try guesses.withLock(for: 2) {} }
            }
        }
    #endif
}
