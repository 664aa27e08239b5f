import KeystoreCore
import Testing

@testable import TPMBackend

struct FairQueueTests {
    func order(of requests: KeyValuePairs<String, [Int]>) throws -> [Int] {
        var queue = FairQueue<Int>()
        for (name, numbers) in requests {
            let owner = try #require(Owner(name))
            for number in numbers { queue.append(number, for: owner) }
        }
        return Array(AnyIterator { queue.next() })
    }

    @Test func manyRequestsBuyNoLargerPart() throws {
        #expect(try order(of: ["uid:1": [1, 2, 3], "uid:2": [4], "unit:a.service": [5, 6]]) == [1, 4, 5, 2, 6, 3])
    }

    @Test func appsShareTheTurnsOfTheirUser() throws {
        let order = try order(of: ["uid:1/app:a": [1, 2], "uid:1/app:b": [3], "uid:1": [4], "uid:2": [5, 6]])
        #expect(order == [1, 5, 3, 6, 4, 2])
    }
}
