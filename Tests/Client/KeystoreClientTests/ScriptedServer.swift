import KeystoreJSON
import KeystorePOSIX
import KeystoreVarlink
import SecretMemory
import TestSupport

/// A stand-in for the daemon, on a socket of its own, that answers each call as its script says.
final class ScriptedServer: Sendable {
    enum Step {
        case reply(String)
        case replies([String])
        /// Sends the text without a terminator, and closes the connection.
        case hangUp(after: String)
        case staySilent
    }

    struct State {
        var calls: [VarlinkCall] = []
        var accepted = 0
        var open: [Descriptor] = []
        var isListening = true
    }

    let folder: TemporaryFolder
    let state = Monitor(State())
    private let wakeup: Wakeup
    private let script: @Sendable (Int, VarlinkCall) -> Step

    var socket: String { folder.path + "/socket" }
    var callCount: Int { state.read { $0.calls.count } }

    /// `script` gets each call and its number, from 0.
    init(in folder: TemporaryFolder? = nil, script: @escaping @Sendable (Int, VarlinkCall) -> Step) throws {
        self.folder = try folder ?? TemporaryFolder()
        self.wakeup = try Wakeup()
        self.script = script
        let listener = try UnixSocket.listen(at: socket, mode: 0o600)
        try Threads.spawn {
            try? self.accept(on: listener)
            UnixSocket.shutDown(listener)
            self.state.change { $0.isListening = false }
        }
    }

    /// Returns once the socket refuses connections and those that it had are closed.
    func stop() {
        wakeup.raise()
        state.wait { $0.isListening ? nil : () }
        for connection in state.read({ $0.open }) { UnixSocket.shutDown(connection) }
        state.wait { $0.open.isEmpty ? () : nil }
    }

    /// Whether `condition` came true before a deadline that only a hang reaches. It blocks no cooperative thread.
    func reaches(_ condition: @escaping @Sendable (State) -> Bool) async throws -> Bool {
        try await withCheckedThrowingContinuation { continuation in
            do {
                try Threads.spawn {
                    let met = self.state.wait(until: Clocks.monotonic + .seconds(60)) { condition($0) ? true : nil }
                    continuation.resume(returning: met ?? false)
                }
            } catch {
                continuation.resume(throwing: error)
            }
        }
    }

    private func accept(on listener: Descriptor) throws {
        while try !Poll.wait(for: [(wakeup.descriptor, .input), (listener, .input)], until: nil)[0] {
            let connection = try UnixSocket.accept(on: listener)
            state.change {
                $0.accepted += 1
                $0.open.append(connection)
            }
            try Threads.spawn {
                try? self.serve(connection)
                UnixSocket.shutDown(connection)
                self.state.change { $0.open.removeAll { $0 === connection } }
            }
        }
    }

    private func serve(_ connection: Descriptor) throws {
        let stream = MessageStream(connection, maxSize: 1 << 22, timeout: .seconds(60))
        while let message = try stream.receive() {
            let call = try VarlinkCall(json: JSON(parsing: message, maxValues: 100), .refuseUnknown)
            let number = state.change {
                $0.calls.append(call)
                return $0.calls.count - 1
            }
            switch script(number, call) {
            case .reply(let text): try stream.send(frame: SecretBytes(copying: Array(text.utf8) + [0]))
            case .replies(let texts): try stream.send(frame: SecretBytes(copying: texts.flatMap { $0.utf8 + [0] }))
            case .hangUp(let text): return try stream.send(frame: SecretBytes(copying: Array(text.utf8)))
            case .staySilent: continue
            }
        }
    }
}
