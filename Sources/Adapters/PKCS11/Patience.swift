import KeystorePOSIX

/// How long a search waits for the daemon. A program that looks for another token's key waits as long.
/// Guarded by `ModuleLock`.
final class Patience: @unchecked Sendable {
    private static let usual: Duration = .seconds(5)
    private static let afterSilence: Duration = .milliseconds(250)
    /// Until the machine has been up this long, the daemon may be waiting for the TPM, and a service for the daemon.
    private static let boot: Duration = .seconds(300)

    private var wasSilent: Bool = false

    func wait(untilReadable socket: Descriptor, within timeout: Duration?) -> Bool {
        let limit = wasSilent ? Self.afterSilence : Clocks.monotonic < Self.boot ? timeout : Self.usual
        let hasAnswered = ModuleLock.yield(untilReadable: socket, within: limit)
        wasSilent = !hasAnswered
        return hasAnswered
    }
}
