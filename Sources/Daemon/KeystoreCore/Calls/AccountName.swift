/// The name of a caller's account. It is looked up once, and only by a call that needs it, since a directory can stall.
final class AccountName: Sendable {
    private let known: RankedLock<String??> = RankedLock(.accountName, nil)

    func value(of uid: UInt32, in directory: any AccountDirectory) throws -> String? {
        if let name = known.withLock({ $0 }) { return name }
        let name = try directory.name(of: uid)
        known.withLock { $0 = name }
        return name
    }
}
