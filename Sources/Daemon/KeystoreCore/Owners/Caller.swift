/// A connected process, as the kernel describes it. Nothing here comes from a request.
package struct Caller: Sendable, Equatable {
    package let owner: Owner
    package let pid: Int32

    package init(owner: Owner, pid: Int32) {
        self.owner = owner
        self.pid = pid
    }

    /// An ordinary process of uid 0. An app or a unit that runs as uid 0 is not root.
    package var isRoot: Bool { owner == .user(0) }
}
