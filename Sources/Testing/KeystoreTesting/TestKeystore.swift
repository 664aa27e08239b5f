@_exported import KeystoreClient
import KeystoreOffload
import KeystorePOSIX

/// A throw-away keystore for an app's tests. It is the daemon's own code, in this process and on a store of its own.
///
/// ```swift
/// let test = try await TestKeystore()
/// defer { test.stop() }
/// test.answerPrompts(.refuse, .approve)
/// let app = App(keystore: test.keystore)
/// ```
///
/// It starts unlocked, has no TPM, and takes every caller for one ordinary user. It protects nothing: keep it out of
/// what you ship. Releasing it stops it.
public final class TestKeystore: Sendable {
    /// What the user does about a prompt.
    @nonexhaustive
    public enum Answer: String, Codable, Sendable {
        /// Says yes by a method that the prompt offers.
        case approve
        /// Says no.
        case refuse
        /// Leaves the prompt open, for the test to answer through `keystore`, or to cancel.
        case ignore
    }

    /// A client of this keystore. Another process reaches it with `KEYSTORED_SOCKET` set to `keystore.socket`.
    public var keystore: Keystore { user.keystore }
    /// An empty folder for the test's own files, such as a vault. It is removed with the keystore.
    public var folder: String { daemon.scratch }
    /// The prompts that the user has been shown so far, oldest first.
    public var prompts: [Prompt] { user.script.prompts }

    private let daemon: EmbeddedDaemon
    private let user: ScriptedUser

    /// Starts one. Keys that ask for the passcode need `passcode`, as does a vault's fingerprint.
    public init(passcode: SecretBytes? = nil) throws {
        (daemon, user) = try Self.start(passcode)
    }

    /// Starts one. Keys that ask for the passcode need `passcode`, as does a vault's fingerprint.
    public init(passcode: SecretBytes? = nil) async throws {
        (daemon, user) = try await Offload.run { _ in try Self.start(passcode) }
    }

    deinit { stop() }

    /// Sets the answers to the coming prompts, in order. The last one repeats. Until this is called, all are refused.
    public func answerPrompts(_ first: Answer, _ later: Answer...) { user.script.replace(with: [first] + later) }

    /// Locks the user. With a passcode, a key that needs an unlock then prompts for one.
    public func lock() throws(KeystoreError) { try keystore.lock() }

    /// Locks the user. With a passcode, a key that needs an unlock then prompts for one.
    public func lock() async throws(KeystoreError) { try await keystore.lock() }

    /// Unlocks the user, with the passcode that the keystore was started with.
    public func unlock() throws(KeystoreError) { try keystore.unlock(passcode: user.passcode) }

    /// Unlocks the user, with the passcode that the keystore was started with.
    public func unlock() async throws(KeystoreError) { try await keystore.unlock(passcode: user.passcode) }

    /// Ends all calls and watches, and removes the store and `folder`. Later calls find the keystore unreachable.
    public func stop() { daemon.stop() }

    private static func start(_ passcode: SecretBytes?) throws -> (EmbeddedDaemon, ScriptedUser) {
        let script = Script()
        let daemon = try EmbeddedDaemon(script: script)
        do {
            return (daemon, try ScriptedUser(Keystore.connect(socket: daemon.socket), passcode, script))
        } catch {
            daemon.stop()
            throw error
        }
    }
}
