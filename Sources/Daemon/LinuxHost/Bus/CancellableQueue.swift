import KeystorePOSIX

/// Lets threads do something one at a time, in order of arrival. One that waits can be called off by a descriptor.
struct CancellableQueue: Sendable {
    /// It is the first one's turn.
    private let line: Monitor<[Wakeup]> = Monitor([])

    /// Nil if `cancel` could be read before the turn came.
    func take<Result>(cancel: Descriptor, _ body: () throws -> Result) throws -> Result? {
        let mine = try Wakeup()
        line.change {
            $0.append(mine)
            $0.first?.raise()
        }
        defer {
            line.change {
                $0.removeAll { $0.descriptor === mine.descriptor }
                $0.first?.raise()
            }
        }
        return try Poll.wait(for: [(cancel, .input), (mine.descriptor, .input)], until: nil)[0] ? nil : body()
    }
}
