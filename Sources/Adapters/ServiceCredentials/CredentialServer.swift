import KeystoreAPI
import KeystoreClient
import KeystorePOSIX
import SecretMemory

/// Answers systemd's `LoadCredential=` with the secrets of the unit that is starting.
///
/// systemd reads until the connection ends, and has no way to be told of an error: a hang-up gives the service an empty
/// secret. So a failure is answered with more than systemd takes, which fails the start.
package final class CredentialServer: Sendable {
    private struct Refusal: Error, CustomStringConvertible {
        let description: String
    }

    package static let usualSocket: String = "/run/keystored/credentials"
    /// One byte more than all of a unit's credentials may have.
    private static let tooMuch: [UInt8] = [UInt8](repeating: 0, count: (1 << 20) + 1)
    /// The daemon may be starting, and waiting for its TPM.
    private static let patience: Duration = .seconds(45)
    /// Further ones wait to be accepted.
    private static let mostAtOnce: Int = 32

    private let daemon: String
    private let log: @Sendable (String) -> Void
    private let active: Monitor<Int> = Monitor(0)

    package init(daemon: String, log: @escaping @Sendable (String) -> Void) {
        self.daemon = daemon
        self.log = log
    }

    /// Returns once `stop` can be read, and every connection that was accepted has its answer.
    package func serve(on listener: Descriptor, until stop: Descriptor) throws(SystemError) {
        defer { active.wait { $0 == 0 ? () : nil } }
        while try !Poll.wait(for: [(stop, .input), (listener, .input)], until: nil)[0] {
            active.wait { $0 < Self.mostAtOnce ? () : nil }
            guard let connection = UnixSocket.acceptIfAble(on: listener) else { continue }
            active.change { $0 += 1 }
            let work: @Sendable () -> Void = { [self] in
                answer(connection)
                active.change { $0 -= 1 }
            }
            if (try? Threads.spawn(work)) == nil { work() }
        }
    }

    private func answer(_ connection: Descriptor) {
        let isRoot = (try? UnixSocket.credentials(of: connection))?.uid == 0
        // Giving up on systemd halfway would leave it with a part of the answer, which it takes for the whole.
        let deadline = isRoot ? nil : Clocks.monotonic + Limits.stall
        do {
            guard isRoot else { throw Refusal(description: "a caller that is not root was refused") }
            try UnixSocket.send(credential(for: connection), on: connection, by: deadline)
        } catch {
            log("\(error)")
            try? UnixSocket.send(Self.tooMuch, on: connection, by: deadline)
        }
    }

    /// systemd binds its end to the abstract address `RANDOM/unit/UNIT/NAME`.
    private func credential(for connection: Descriptor) throws -> SecretBytes {
        let parts = (try UnixSocket.abstractNameOfPeer(of: connection) ?? [])
            .split(separator: UInt8(ascii: "/"), omittingEmptySubsequences: false)
            .map { String(validating: $0, as: UTF8.self) }
        guard parts.count == 4, parts[1] == "unit", let unit = parts[2], let name = parts[3] else {
            throw Refusal(description: "a caller named no unit and credential. Only LoadCredential= is served here")
        }
        do {
            return try Keystore.connect(socket: daemon, by: Clocks.monotonic + Self.patience).acting(
                for: "unit:\(unit)"
            )
            .secret(name, ask: false).value
        } catch .secretNotFound {
            throw Refusal(
                description: "\(unit) has no secret '\(name)'. "
                    + "Store it with 'keystorectl secret set \(name) --owner unit:\(unit)'")
        } catch {
            throw Refusal(description: "\(unit) cannot have its secret '\(name)'. \(error)")
        }
    }
}
