/// First in, first out. An element is let go as it leaves, since it may hold a call's secrets.
struct Queue<Element> {
    private var elements: ArraySlice<Element?> = []

    var count: Int { elements.count }

    var isEmpty: Bool { elements.isEmpty }

    mutating func append(_ element: Element) { elements.append(element) }

    mutating func popFirst() -> Element? {
        guard !isEmpty else { return nil }
        // A slice keeps what it drops.
        defer { elements.removeFirst() }
        return elements[elements.startIndex].take()
    }
}

extension Queue: Sendable where Element: Sendable {}
