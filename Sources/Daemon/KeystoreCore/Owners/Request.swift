import SecretMemory

/// Who asks, about whose keys, and what they bring.
package struct Request: Sendable {
    package let caller: Caller
    /// The caller's own, unless the call named another. `Gate` decides whether it may.
    package var owner: Owner
    package var pin: SecretBytes?
    package var reason: String?
    /// Whether the caller has hung up.
    package let isAbandoned: @Sendable () -> Bool

    package init(from caller: Caller, isAbandoned: @escaping @Sendable () -> Bool) {
        self.caller = caller
        self.owner = caller.owner
        self.isAbandoned = isAbandoned
    }

    var turn: Turn { Turn(owner: caller.owner) { !isAbandoned() } }
}
