import KeystorePOSIX

/// Who asks, about whose keys, and what they bring.
package struct Request: Sendable {
    package let caller: Caller
    /// The caller's own, unless the call named another. `Gate` decides whether it may.
    package var owner: Owner
    package var pin: WeakSecret?
    package var reason: String?
    /// The work is dropped if the peer of this socket hangs up. Nil for a caller who waits for no reply.
    let connection: Descriptor?

    package init(from caller: Caller, waitingOn connection: Descriptor?) {
        self.caller = caller
        self.owner = caller.owner
        self.connection = connection
    }

    var isAbandoned: Bool { connection.map(UnixSocket.hasHungUp) ?? false }

    var turn: Turn { Turn(owner: caller.owner) { [connection] in connection.map(UnixSocket.hasHungUp) != true } }
}
