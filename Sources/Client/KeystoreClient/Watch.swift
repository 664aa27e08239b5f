import KeystoreAPI
import KeystorePOSIX
import KeystoreVarlink

/// Events from the daemon, on a connection of their own.
///
/// ```swift
/// for try await locked in try await keystore.watchLockState() where locked { hideSecrets() }
/// ```
///
/// A watch is registered by the time you get it, so it misses nothing that happens later. It ends with an error:
/// `KeystoreError.cancelled` after `cancel()` or when a task that reads it is cancelled, and
/// `KeystoreError.connectionLost` when the daemon stops. It does not reconnect, since that would hide a gap. Releasing
/// it hangs up. Each event goes to one reader, and a child after `fork` needs a watch of its own.
public final class Watch<Element: Sendable>: Sendable {
    private struct Reading {
        /// What the first reply said, until it is read.
        var first: Element?
        var end: KeystoreError?
    }

    private let call: Call<Element?>
    private let connection: Connection
    private let cancellation: Cancellation = Cancellation()
    /// Not the client's, whose calls would queue behind watches that wait for ever.
    private let workers: Workers = Workers()
    /// Held while a reader waits, which keeps the connection to one thread at a time.
    private let reading: Guarded<Reading>

    init(_ call: Call<Element?>, at socket: String, _ opening: Cancellation) throws(KeystoreError) {
        let connection = try Connection(to: socket)
        // A daemon that refuses a new connection says why and closes it, so there may be a reply even if sending fails.
        _ = try connection.send(call.message)
        reading = Guarded(Reading(first: try Self.receive(call, on: connection, opening)))
        self.call = call
        self.connection = connection
    }

    /// Waits for the next event.
    public func next() throws(KeystoreError) -> Element {
        guard connection.belongsToProcess else { throw .connectionLost(reason: "the watch is another process's") }
        return try reading.withLock { reading throws(KeystoreError) in
            guard cancellation.isLive else { throw .cancelled }
            if let end = reading.end { throw end }
            if let first = reading.first.take() { return first }
            do throws(KeystoreError) {
                while true {
                    if let event = try Self.receive(call, on: connection, cancellation) { return event }
                }
            } catch {
                reading.end = error
                // The daemon must not count on a prompter that no longer listens.
                UnixSocket.shutDown(connection.stream.socket)
                throw error
            }
        }
    }

    /// Waits for the next event. Cancelling the task ends the watch.
    public func next() async throws(KeystoreError) -> Element {
        defer { if Task.isCancelled { cancel() } }
        return try await workers.run { _ throws(KeystoreError) in try self.next() }
    }

    /// Ends the watch and wakes its reader. Any thread may call this.
    public func cancel() {
        guard connection.belongsToProcess else { return }
        cancellation.cancel()
        UnixSocket.shutDown(connection.stream.socket)
    }

    private static func receive(
        _ call: Call<Element?>, on connection: Connection, _ cancellation: Cancellation
    ) throws(KeystoreError) -> Element? {
        let reply = try cancellation.receive(on: connection, within: nil)
        let event = try call.value(of: reply)
        guard reply.continues else { throw .connectionLost(reason: "it ended the watch") }
        return event
    }
}

extension Watch: AsyncSequence {
    /// Reads a watch in a `for try await` loop.
    public struct AsyncIterator: AsyncIteratorProtocol, Sendable {
        let watch: Watch

        /// Never nil: a watch ends with an error.
        public func next() async throws(KeystoreError) -> Element? { try await watch.next() }
    }

    /// All iterators read the one watch, and each event goes to one of them.
    public func makeAsyncIterator() -> AsyncIterator { AsyncIterator(watch: self) }
}
