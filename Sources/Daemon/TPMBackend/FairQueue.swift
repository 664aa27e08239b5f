import KeystoreCore

/// A queue that serves accounts in turn, and within an account its owners in turn, so that neither many requests nor
/// many apps buy anyone a larger part.
struct FairQueue<Element> {
    private var accounts: Rotation<Rotation<[Element]>> = Rotation()

    mutating func append(_ element: Element, for owner: Owner) {
        accounts.update(owner.account, startingWith: Rotation()) { owners in
            owners.update(owner, startingWith: []) { $0.append(element) }
        }
    }

    mutating func next() -> Element? {
        accounts.serve(isDone: \.lanes.isEmpty) { owners in
            owners.serve(isDone: \.isEmpty) { $0.removeFirst() }
        }
    }
}

/// Lanes in the order of their next turn. No lane is empty.
private struct Rotation<Lane> {
    var lanes: [(owner: Owner, lane: Lane)] = []

    mutating func update(_ owner: Owner, startingWith empty: Lane, _ change: (inout Lane) -> Void) {
        let index = lanes.firstIndex { $0.owner == owner } ?? lanes.count
        if index == lanes.count { lanes.append((owner, empty)) }
        change(&lanes[index].lane)
    }

    mutating func serve<Element>(isDone: (Lane) -> Bool, _ take: (inout Lane) -> Element?) -> Element? {
        guard !lanes.isEmpty else { return nil }
        var first = lanes.removeFirst()
        defer { if !isDone(first.lane) { lanes.append(first) } }
        return take(&first.lane)
    }
}
