import KeystorePOSIX

/// What goes with every request: who made it, and whether they still want the answer.
package struct Call: Sendable {
    package let caller: Caller
    let cancellation: CancellationToken
    let wantsReply: Bool
    /// It lasts until the reply is sent. A method adds to it if its reply may be much larger than its request.
    let memory: MemoryClaim
    private(set) var lockWatch: LockWatch?

    package init(from caller: Caller, cancellation: CancellationToken, memory: MemoryClaim = MemoryClaim()) {
        self.caller = caller
        self.cancellation = cancellation
        self.wantsReply = true
        self.memory = memory
    }

    /// A call that runs before its turn. It is too short to be worth cancelling.
    package init(aheadFrom caller: Caller, watchedBy lockWatch: LockWatch) {
        self.init(from: caller, cancellation: CancellationToken())
        self.lockWatch = lockWatch
    }

    /// A call whose caller does not wait. It runs to its end.
    package init(onewayFrom caller: Caller) {
        self.caller = caller
        self.cancellation = CancellationToken()
        self.wantsReply = false
        self.memory = MemoryClaim()
    }

    var requester: Requester { Requester(owner: caller.owner, cancellation: cancellation) }
}

/// Whom a slow piece of work is for. The TPM and Argon2 serve owners in turn, and drop work that is cancelled before it
/// begins, with `KeystoreError.cancelled`.
package struct Requester: Sendable {
    package let owner: Owner
    package let cancellation: CancellationToken
}
