import KeystoreAPI
import Testing

@testable import KeystoreCore

struct GuardBudgetTests {
    struct Chip {
        var size = 8
        var holders: [GuardHolder] = []

        /// Returns how many it got.
        mutating func takeAll(_ owner: String, isPin: Bool = true, asSuccessor: Bool = false) throws -> Int {
            let (holder, before) = (
                try GuardHolder(owner: #require(Owner(owner)), record: isPin ? .random() : nil), holders.count
            )
            while failure(of: {
                try GuardBudget(size: size, holders: holders).checkRoom(for: holder, isSuccessor: asSuccessor)
            }) == nil {
                holders.append(holder)
            }
            return holders.count - before
        }
    }

    @Test(arguments: [
        (0, [0, 0, 0]), (2, [1, 0, 0]), (4, [1, 1, 0]), (8, [3, 1, 0]), (16, [4, 3, 1]), (64, [4, 4, 4]),
    ])
    func usersWhoTakeAllThatTheyCanLeaveOneForTheNext(size: Int, expected: [Int]) throws {
        var chip = Chip(size: size)
        #expect(try (1...3).map { try chip.takeAll("uid:\($0)") } == expected)
    }

    @Test func thatHoldsWhenPasscodesLeaveLittleRoom() throws {
        var chip = Chip(holders: (10..<14).map { GuardHolder(owner: .user($0), record: nil) })
        #expect(
            try [chip.takeAll("uid:1"), chip.takeAll("uid:1", asSuccessor: true), chip.takeAll("uid:2")] == [2, 0, 1])
    }

    @Test func appsShareTheirUsersPart() throws {
        var chip = Chip()
        #expect(try ["a", "b", "c", "d"].map { try chip.takeAll("uid:1/app:\($0)") } == [1, 1, 1, 0])
    }

    @Test func aSuccessorExceedsTheShareByOneAndTakesNothingFromOthers() throws {
        var chip = Chip()
        #expect(
            try [chip.takeAll("uid:1"), chip.takeAll("uid:1", asSuccessor: true), chip.takeAll("uid:2")] == [3, 1, 1])
        #expect(try chip.takeAll("uid:3", isPin: false) == 2)
        #expect(try chip.takeAll("uid:2", asSuccessor: true) == 0)
        #expect(try chip.takeAll("uid:3", isPin: false, asSuccessor: true) == 1)
    }

    @Test func aNewPasscodeLeavesTheTPMOnlyWhenTheAdministratorSaysSo() throws {
        let bench = try Bench(.tpm)
        try bench.setPasscode("passcode")
        for (budget, succeeds, enforcer) in [(1, false, Enforcer.tpm), (2, true, .tpm), (0, true, .daemon)] {
            var configuration = bench.settings.current
            configuration.maxTPMGuards = budget
            bench.settings.replace(with: configuration)
            let error = failure { try bench.setPasscode("passcode", current: "passcode") }
            #expect((error == nil) == succeeds)
            #expect(try bench.state().attemptsEnforcedBy == enforcer)
        }
    }
}
