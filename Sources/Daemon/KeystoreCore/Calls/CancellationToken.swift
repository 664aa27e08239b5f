import KeystorePOSIX

/// Tells the work for one call that its result is no longer wanted.
package struct CancellationToken: Sendable {
    private var signal: [(Descriptor, Poll.Interest)] = []
    private var condition: (@Sendable () -> Bool)?

    /// One that is never cancelled.
    init() {}

    /// One that is cancelled once `descriptor` is ready for `interest`.
    package init(when descriptor: Descriptor, is interest: Poll.Interest) { signal = [(descriptor, interest)] }

    package var isCancelled: Bool {
        condition?() ?? false || !signal.isEmpty && (try? Poll.wait(for: signal, until: .zero)) == [true]
    }

    /// A token that `isOver` cancels too. That does not end a `wait`.
    func or(when isOver: @escaping @Sendable () -> Bool) -> CancellationToken {
        var token = self
        token.condition = { [condition] in isOver() || condition?() ?? false }
        return token
    }

    /// Returns when `wakeup` is raised, when the call is cancelled, or at `deadline`.
    func wait(for wakeup: Wakeup, until deadline: Duration) throws(SystemError) {
        _ = try Poll.wait(for: [(wakeup.descriptor, .input)] + signal, until: deadline)
    }
}
