import KeystoreAPI
import KeystoreJSON
import KeystorePOSIX
import KeystoreVarlink
import SecretMemory

/// Keeps many signatures under way on one connection, which the daemon then makes on all its cores.
///
/// Replies come in order, so only `SignAtOnce` is sent here: it never waits for a person or the TPM. Where it gives no
/// signature, the caller asks again with `Sign` on a connection of its own. It counts nothing, so that is safe after a
/// lost connection too.
final class Pipeline: Sendable {
    /// Nil means that `Sign` is needed.
    typealias Outcome = Result<[UInt8]?, KeystoreError>

    private struct State {
        var waiting: Queue<(Call<[UInt8]>, Answer<[UInt8]?>)> = Queue()
        var hasThread: Bool = false
    }

    /// A full window of these fits in the socket, so sending never waits for the daemon, which may be waiting to send.
    private static let largestCall: Int = 2048
    /// How long the thread waits for more work.
    private static let linger: Duration = .milliseconds(20)

    private let pool: ConnectionPool
    private let state: Monitor<State> = Monitor(State())

    init(on pool: ConnectionPool) { self.pool = pool }

    /// One signature for a task. All tasks share one thread, which starts on demand.
    func sign(_ call: Call<[UInt8]>) async throws(KeystoreError) -> [UInt8]? {
        let answer: Answer<[UInt8]?> = Answer()
        return try await answer.value {
            state.change { state in
                if !state.hasThread { state.hasThread = (try? Threads.spawn { self.work() }) != nil }
                guard state.hasThread else { return answer.settle(.success(nil)) }
                state.waiting.append((call, answer))
            }
        }
    }

    /// The signatures for the first of `calls`, as far as they can be had at once.
    func sign(_ calls: some Sequence<Call<[UInt8]>>, _ cancellation: Cancellation) throws(KeystoreError) -> [[UInt8]] {
        var calls = calls.makeIterator()
        var signatures: [[UInt8]] = []
        var sent = 0
        var end: Outcome?
        exchange(cancellation) { () -> (Call<[UInt8]>, Void)? in
            // The window starts small, so that little is asked in vain of a key that needs `Sign`.
            guard end == nil, sent <= 2 * signatures.count, let call = calls.next() else { return nil }
            sent += 1
            return (call, ())
        } deliver: { _, outcome in
            guard end == nil else { return }
            if case .success(let signature?) = outcome { signatures.append(signature) } else { end = outcome }
        }
        _ = try end?.get()
        return signatures
    }

    private func work() {
        while goesOn() {
            exchange(Cancellation()) {
                state.change { state in
                    while let (call, answer) = state.waiting.popFirst() {
                        if !answer.isSettled { return (call, answer) }
                    }
                    return nil
                }
            } deliver: { answer, outcome in
                answer.settle(outcome)
            }
        }
    }

    private func goesOn() -> Bool {
        _ = state.wait(until: Clocks.monotonic + Self.linger) { $0.waiting.isEmpty ? nil : () }
        return state.change { state in
            state.hasThread = !state.waiting.isEmpty
            return state.hasThread
        }
    }

    /// Sends what `next` gives, until all of it is answered or the connection fails. Each call gets one outcome.
    private func exchange<Asker>(
        _ cancellation: Cancellation, next: () -> (Call<[UInt8]>, Asker)?, deliver: (Asker, Outcome) -> Void
    ) {
        var askers: Queue<Asker> = Queue()
        var connection: Connection?
        var isSound = true
        do throws(KeystoreError) {
            while true {
                var frames: [SecretBytes] = []
                let room = connection?.belongsToCaller == false ? 0 : Limits.callsUnderWay
                while askers.count < room, let (call, asker) = next() {
                    let frame = MessageStream.frame(
                        VarlinkCall("io.keystored.Keys.SignAtOnce", call.message.parameters))
                    guard frame.count <= Self.largestCall else {
                        deliver(asker, .success(nil))
                        continue
                    }
                    frames.append(frame)
                    askers.append(asker)
                }
                guard !askers.isEmpty else { break }
                let open = if let connection { connection } else { try pool.take() }
                connection = open
                if !frames.isEmpty { _ = try open.send(frame: MessageStream.join(frames)) }
                repeat {
                    let reply = try cancellation.receive(on: open, within: nil)
                    // An error may be the daemon's refusal of the connection itself.
                    isSound = isSound && reply.error == nil
                    if let asker = askers.popFirst() { deliver(asker, Self.outcome(of: reply)) }
                } while !askers.isEmpty && open.stream.hasUnreadInput
            }
            if let connection, isSound, !connection.stream.hasUnreadInput { pool.keep(connection) }
        } catch {
            while let asker = askers.popFirst() { deliver(asker, error.isBreak ? .success(nil) : .failure(error)) }
        }
    }

    private static func outcome(of reply: VarlinkReply) -> Outcome {
        Result { () throws(KeystoreError) in
            do throws(KeystoreError) {
                return try reply.value {
                    $0["signature"] == nil ? nil : try $0.decoded("signature", as: Bytes.self).array
                }
            } catch {
                // An app may be newer than the daemon.
                guard case .methodNotFound = error else { throw error }
                return nil
            }
        }
    }
}
