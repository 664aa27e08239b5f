import KeystoreCryptography
import KeystorePOSIX
import SecretMemory
import Synchronization

/// The lock of `ssh-add -x`, which holds for every key behind the agent's socket.
///
/// The password is tested here and not upstream, where the lock would end whenever that agent did.
final class AgentLock: Sendable {
    private struct Password {
        let salt: [UInt8]
        let hash: SecretBytes
        var failures: Int = 0
    }

    /// Held across each guess and its pause, so that guesses take turns.
    private let password: Guarded<Password?> = Guarded(nil)
    private let locked: Atomic<Bool> = Atomic(false)

    var isLocked: Bool { locked.load(ordering: .acquiring) }

    func lock(with secret: SecretBytes) throws {
        try password.withLock { password in
            guard password == nil else { throw Refusal("the agent is locked already") }
            let salt = try Random.bytes(16)
            password = Password(salt: salt, hash: try Argon2id.standard.derive(from: secret, salt: salt))
            locked.store(true, ordering: .releasing)
        }
    }

    /// As in OpenSSH, each wrong password in a row takes 0.1 s longer, up to 10 s.
    func unlock(with secret: SecretBytes) throws {
        try password.withLock { password in
            guard let known = password else { throw Refusal("the agent is not locked") }
            guard try Argon2id.standard.derive(from: secret, salt: known.salt) == known.hash else {
                password?.failures = min(known.failures + 1, 100)
                Clocks.sleep(for: .milliseconds(100) * (known.failures + 1))
                throw Refusal("the password is wrong")
            }
            password = nil
            locked.store(false, ordering: .releasing)
        }
    }
}
