import Testing

@testable import RelyingParty

@Test func addressesTakeTurnsAtHashing() {
    var queue = HashingTurns.Queue()
    for ticket in 1...4 { queue.add(ticket, of: [1]) }
    queue.add(5, of: [2])
    queue.add(6, of: nil)
    queue.add(7, of: [2])
    queue.remove(2)
    #expect(queue.count(of: [1]) == 3)
    #expect((0..<7).map { _ in queue.next() } == [1, 5, 6, 3, 7, 4, nil])
}
