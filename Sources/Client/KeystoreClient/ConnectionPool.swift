import KeystoreAPI
import KeystorePOSIX
import KeystoreVarlink

/// Waits until a socket has input or has ended. False if `timeout` ran out first.
package typealias ReplyWait = @Sendable (_ socket: Descriptor, _ timeout: Duration?) -> Bool

/// Runs calls, each on a connection that no other call is using.
final class ConnectionPool: @unchecked Sendable {
    private static let maxIdle: Int = 8

    let socket: String
    private let deadline: Duration?
    private let awaitReply: ReplyWait?
    /// Guarded by `ForkSafeLock`.
    private var idle: [Connection] = []

    init(socket: String, deadline: Duration?, awaitReply: ReplyWait? = nil) {
        self.socket = socket
        self.deadline = deadline
        self.awaitReply = awaitReply
    }

    func perform<Value>(_ call: Call<Value>, _ cancellation: Cancellation, for requester: Descriptor? = nil)
        throws(KeystoreError) -> Value
    {
        guard cancellation.isLive else { throw .cancelled }
        if let connection = takeIdle() {
            do {
                if try connection.send(call.message) {
                    return try finish(call, on: connection, cancellation, requester)
                }
            } catch {
                guard error.isBreak, call.isRepeatable else { throw error }
            }
        }
        let connection = try Connection(to: socket, by: deadline)
        guard cancellation.isLive else { throw .cancelled }
        // A daemon that refuses a new connection says why and closes it, so there may be a reply even if sending fails.
        _ = try connection.send(call.message)
        return try finish(call, on: connection, cancellation, requester)
    }

    /// A connection that is idle, or else a new one.
    func take() throws(KeystoreError) -> Connection {
        if let idle = takeIdle() { return idle }
        return try Connection(to: socket, by: deadline)
    }

    func keep(_ connection: Connection) {
        ForkSafeLock.withLock {
            if idle.count < Self.maxIdle { idle.append(connection) }
        }
    }

    private func finish<Value>(
        _ call: Call<Value>, on connection: Connection, _ cancellation: Cancellation, _ requester: Descriptor?
    ) throws(KeystoreError) -> Value {
        if let awaitReply { try connection.wait(by: awaitReply, within: call.timeout) }
        let reply = try cancellation.receive(on: connection, within: call.timeout, for: requester)
        guard !reply.continues else { throw .malformedReply(reason: "more than one reply") }
        // An error may be the daemon's refusal of the connection itself, unless it is about a secret.
        if reply.error?.hasPrefix("io.keystored.Secrets.") ?? true, !connection.stream.hasUnreadInput {
            keep(connection)
        }
        return try call.value(of: reply)
    }

    private func takeIdle() -> Connection? {
        while let connection = ForkSafeLock.withLock({ idle.popLast() }) {
            if connection.belongsToCaller { return connection }
        }
        return nil
    }
}
