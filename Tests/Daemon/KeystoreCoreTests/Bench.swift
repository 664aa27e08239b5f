import FileBackend
import Foundation
import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import PolicyFiles
import SecretMemory
import Synchronization
import TPMBackend
import TestSupport
import Testing

@testable import KeystoreCore

/// A real store on a real backend, in a machine whose clocks and people the test plays.
final class Bench: Sendable {
    static let uid: UInt32 = 1000

    let machine = Machine()
    let settings: Settings
    private let folder: TemporaryFolder
    private let kind: BackendKind
    private let swtpm: Process?
    /// Stands in for the socket of a caller who never hangs up.
    private let connection: Wakeup
    private let current = Mutex<StoreKeeper?>(nil)

    init(_ kind: BackendKind, configure: (inout Configuration) -> Void = { _ in }) throws {
        var configuration = Configuration()
        configure(&configuration)
        self.settings = Settings(configuration)
        self.folder = try TemporaryFolder()
        self.kind = kind
        self.connection = try Wakeup()
        self.swtpm = kind == .tpm ? try Self.startSoftwareTPM(in: folder.path) : nil
        try restart()
    }

    deinit {
        current.withLock { $0?.close() }
        if let swtpm { kill(swtpm.processIdentifier, SIGKILL) }
    }

    var keeper: StoreKeeper {
        get throws { try #require(current.withLock { $0 }) }
    }

    var custodian: Custodian {
        get throws { try keeper.custodian() }
    }

    func stop() { current.withLock { $0.take() }?.close() }

    func restart() throws {
        stop()
        let host = KeystoreCore.Host(
            time: machine, fingerprints: machine, polkit: machine, accounts: machine, journal: machine,
            isolatesAppsExactly: true)
        let keeper = StoreKeeper(
            folder: try lockFolder(),
            backends: .init(
                tpm: TPMBackend(tcti: "swtpm:path=\(folder.path)/tpm", credentials: machine) {},
                file: FileBackend(credentials: machine), required: kind, automatic: { .file }),
            surroundings: .init(settings: settings, host: host, guardCosts: Argon2id(memoryKiB: 8, passes: 1, lanes: 1))
        )
        try #require(keeper.settle(within: .seconds(60)))
        current.withLock { $0 = keeper }
    }

    func request(_ owner: Owner = .user(uid), pin: String? = nil) throws -> Request {
        let caller = Caller(owner: owner, uid: owner.uid ?? 61184, pid: 1, startTime: 1, description: "the test")
        var request = Request(from: caller, waitingOn: connection.descriptor)
        request.pin = try pin.map(secret)
        return request
    }

    func secret(_ text: String) throws -> WeakSecret { try #require(WeakSecret(SecretBytes(copying: text.utf8))) }

    @discardableResult
    func create(_ alias: String, _ policy: Policy = Policy(), pin: String? = nil, as owner: Owner = .user(uid)) throws
        -> Key
    {
        let order = try KeyOrder(#require(Alias(alias)), .p256, policy: policy, pin: pin.map(secret))
        return try custodian.create(order, for: request(owner))
    }

    @discardableResult
    func setPasscode(_ text: String, proof: PasscodeChange.Proof? = nil, newCode: Bool = false, isLogin: Bool = false)
        throws -> RecoveryCode?
    {
        let change = try PasscodeChange(
            to: secret(text), proof: proof, newRecoveryCode: newCode, isLoginPassword: isLogin)
        return try custodian.setPasscode(change, for: request())
    }

    func unlock(_ passcode: String? = nil) throws { try custodian.unlock(with: passcode.map(secret), for: request()) }

    /// Signs, and checks the signature.
    func sign(with key: Key, pin: String? = nil) throws {
        let digest = try Random.bytes(32)
        let signature = try custodian.sign(
            SigningInput(.digest(digest)), with: #require(Alias(key.alias)), for: request(pin: pin))
        #expect(try PublicKey(der: #require(key.publicKey)).isValid(signature: signature, forDigest: digest))
    }

    /// Runs `call` while a prompter gives `answer` to each prompt, and refuses it if that fails.
    func withPrompter(answering answer: String?, _ call: @escaping @Sendable () throws -> Void) throws {
        let (done, outcome) = (try Wakeup(), Monitor<Result<Void, any Error>?>(nil))
        try custodian.watchPrompts(ownCallsOnly: false, for: request()) { news in
            try Threads.spawn {
                let result = Result(catching: call)
                outcome.change { $0 = result }
                done.raise()
            }
            while try !Poll.wait(for: [(done.descriptor, .input), (news.ready, .input)], until: nil)[0] {
                for case .opened(let prompt) in try news.take() where prompt.methods.contains(.passcode) {
                    do {
                        try custodian.answerPrompt(prompt.id, with: answer.map(secret), for: request())
                    } catch {
                        try? custodian.answerPrompt(prompt.id, with: nil, for: request())
                    }
                }
            }
        }
        try #require(outcome.read { $0 }).get()
    }

    /// The last keeper's thread may hold the folder for a moment after it has reported.
    private func lockFolder() throws -> StateFolder {
        for _ in 0..<60_000 {
            if let state = try? StateFolder(folder.path + "/state") { return state }
            Clocks.sleep(for: .milliseconds(1))
        }
        return try StateFolder(folder.path + "/state")
    }

    private static func startSoftwareTPM(in folder: String) throws -> Process {
        let process = Process()
        process.executableURL = URL(fileURLWithPath: "/usr/bin/swtpm")
        process.arguments = [
            "socket", "--tpm2", "--tpmstate", "dir=\(folder)", "--server", "type=unixio,path=\(folder)/tpm", "--ctrl",
            "type=unixio,path=\(folder)/tpm.ctrl", "--flags", "not-need-init,startup-clear",
        ]
        process.standardError = FileHandle.nullDevice
        try process.run()
        for socket in ["tpm", "tpm.ctrl"] {
            while process.isRunning, (try? UnixSocket.connect(to: "\(folder)/\(socket)")) == nil {
                Clocks.sleep(for: .milliseconds(1))
            }
        }
        return process
    }
}

final class Machine: TimeSource, FingerprintReader, PolkitAuthority, AccountDirectory, Journal, Credentials {
    struct State {
        var wall = 1_000_000
        var secondsSinceBoot = 100
        var boots = 0
        /// What the user does when polkit or the reader asks.
        var verdict = Verdict.unavailable
        var secondsToAnswer = 0
        var prints: [UInt8]? = [1]
        /// The wrong fingers that touch the reader before `verdict` is given.
        var wrongFingers = 0
        var accounts: [UInt32: String] = [:]
        var events: [KeystoreAPI.Event] = []
    }

    let state = Mutex(State())

    var wall: Int { state.withLock { $0.wall } }
    var sinceBoot: Duration { .seconds(state.withLock { $0.secondsSinceBoot }) }
    var bootID: String { "boot \(state.withLock { $0.boots })" }

    func ask(_ question: Question, cancel: Descriptor) -> Verdict {
        state.withLock {
            $0.secondsSinceBoot += $0.secondsToAnswer
            return $0.verdict
        }
    }

    func ask(_ question: Question, cancel: Descriptor, mismatch: () -> Bool) -> Verdict {
        while state.withLock({ $0.wrongFingers > 0 }) {
            state.withLock { $0.wrongFingers -= 1 }
            guard mismatch() else { return .refused }
        }
        return ask(question, cancel: cancel)
    }

    func obstacle(toAsking uid: UInt32) -> String? { nil }
    func name(of uid: UInt32) -> String? { state.withLock { $0.accounts[uid] } }
    func digestOfPrints(of uid: UInt32) -> [UInt8]? { state.withLock { $0.prints } }
    func log(_ message: String) {}
    func record(_ event: KeystoreAPI.Event) { state.withLock { $0.events.append(event) } }
    func credential(_ name: String) -> SecretBytes? { nil }
}

/// The error that `body` throws, or nil.
func failure(of body: () throws -> Void) -> KeystoreError? {
    do {
        try body()
        return nil
    } catch {
        return KeystoreError(error)
    }
}
