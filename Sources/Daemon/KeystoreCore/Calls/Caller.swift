import KeystoreAPI

/// A connected process, as the kernel describes it. Nothing here comes from a request.
package struct Caller: Sendable {
    package struct Process: Sendable {
        package let pid: Int32
        /// In clock ticks since boot. With the pid it names one process for good.
        package let startTime: UInt64
        /// The process chose this itself, so it decides nothing.
        let chosenName: String

        package init(pid: Int32, startTime: UInt64, chosenName: String) {
            self.pid = pid
            self.startTime = startTime
            self.chosenName = chosenName
        }
    }

    package let owner: Owner
    package let uid: UInt32
    /// Nil if it exited before it could be identified.
    package let process: Process?
    let accountName: AccountName = AccountName()

    package init(owner: Owner, uid: UInt32, process: Process?) {
        self.owner = owner
        self.uid = uid
        self.process = process
    }

    /// An ordinary process of uid 0. An app or a unit that runs as uid 0 is not root.
    package var isRoot: Bool { owner == .user(0) }
}

extension Caller: CustomStringConvertible {
    /// How a prompt names the caller. The chosen name comes last and is marked as the process's own word, so that no
    /// process can pass for another.
    package var description: String {
        let subject =
            switch owner {
            case .user: "a program of uid \(uid)"
            case .app(_, let id): "the app \(id)"
            case .unit(let name): "the service \(name)"
            }
        return process.map { "\(subject) (pid \($0.pid), which calls itself \($0.chosenName.quotedForDisplay))" }
            ?? subject
    }
}

/// The process that connected had exited before it could be identified. Only its uid is known.
package struct CallerExited: Error {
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
