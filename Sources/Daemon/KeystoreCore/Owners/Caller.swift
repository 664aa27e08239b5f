import KeystoreAPI

/// A connected process, as the kernel describes it. Nothing here comes from a request.
package struct Caller: Sendable {
    package let owner: Owner
    package let uid: UInt32
    package let pid: Int32
    /// In clock ticks since boot. With the pid it names one process for good. Nil if it could not be read.
    package let startTime: UInt64?
    /// How a prompt names the caller. It must not let a process pass for another by what it calls itself.
    package let description: String
    let accountName: AccountName = AccountName()

    package init(owner: Owner, uid: UInt32, pid: Int32, startTime: UInt64?, description: String) {
        (self.owner, self.uid, self.pid, self.startTime, self.description) = (owner, uid, pid, startTime, description)
    }

    /// An ordinary process of uid 0. An app or a unit that runs as uid 0 is not root.
    package var isRoot: Bool { owner == .user(0) }
}

/// The process that connected had exited before it could be identified. Only its uid is known.
package struct Departure: Error {
    package let uid: UInt32
    package let refusal: KeystoreError

    package init(uid: UInt32, refusal: KeystoreError) {
        self.uid = uid
        self.refusal = refusal
    }
}

/// What the kernel said of a connection when it was made.
package protocol Peer: Sendable {
    /// Who that is under the policy now in force. It is asked for each call, and so must be cheap.
    func caller() throws -> Caller
}
