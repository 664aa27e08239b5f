import Foundation
import KeystoreAPI
import KeystoreCryptography
import KeystoreFileBackend
import KeystoreJSON
import KeystorePOSIX
import KeystorePolicyFiles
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
    let folder: TemporaryFolder
    private let kind: BackendKind
    private let swtpm: Process?
    /// Stands in for the socket of a caller who never hangs up.
    private let connection: Wakeup
    private let current = Mutex<StoreManager?>(nil)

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

    var stores: StoreManager {
        get throws { try #require(current.withLock { $0 }) }
    }

    var core: Core {
        get throws { try stores.core() }
    }

    func stop() { current.withLock { $0.take() }?.close() }

    func restart() throws {
        stop()
        let host = KeystoreCore.Host(
            time: machine, fingerprints: machine, polkit: machine, accounts: machine, journal: machine,
            isolatesAppsExactly: true, daemonUID: 990)
        let stores = StoreManager(
            folder: try lockFolder(),
            backends: .init(
                tpm: TPMBackend(tcti: "swtpm:path=\(folder.path)/tpm", credentials: machine) {},
                file: FileBackend(credentials: machine), required: kind, automatic: { .file }),
            environment: .init(settings: settings, host: host, guardCosts: Argon2id(memoryKiB: 8, passes: 1, lanes: 1))
        )
        try #require(stores.settle(within: .seconds(60)))
        current.withLock { $0 = stores }
    }

    func call(_ owner: Owner = .user(uid)) -> Call {
        Call(from: caller(owner), cancellation: CancellationToken(when: connection.descriptor, is: .input))
    }

    func record(_ alias: String, of owner: Owner = .user(uid)) throws -> GatedRecord {
        try core.store.record(RecordName(owner: owner, alias: #require(Alias(alias))))
    }

    @discardableResult
    func create(
        _ alias: String, _ policy: Policy = Policy(), type: KeyType = .p256, purpose: KeyPurpose? = nil,
        pin: String? = nil,
        as owner: Owner = .user(uid)
    ) throws -> Key {
        try core.keys.create(
            request(["alias": alias, "algorithm": type, "purpose": purpose, "policy": policy, "pin": pin.map(secret)]),
            in: call(owner))
    }

    func key(_ alias: String) throws -> Key { try core.keys.key(request(["alias": alias]), in: call()) }

    func list(prefix: String? = nil, after: String? = nil, limit: Int? = nil) throws -> KeyPage {
        try core.keys.list(request(["prefix": prefix, "after": after, "limit": limit]), in: call())
    }

    @discardableResult
    func setAttributes(_ attributes: [String: String], of alias: String) throws -> Key {
        try core.keys.setAttributes(request(["alias": alias, "attributes": attributes]), in: call())
    }

    @discardableResult
    func rename(_ alias: String, to newAlias: String) throws -> Key {
        try core.keys.rename(request(["alias": alias, "newAlias": newAlias]), in: call())
    }

    @discardableResult
    func restrict(_ alias: String, to policy: Policy, pin: String? = nil, as owner: Owner = .user(uid)) throws -> Key {
        try core.restrictor.restrict(
            request(["alias": alias, "policy": policy, "pin": pin.map(secret)]), in: call(owner))
    }

    func delete(_ alias: String, as owner: Owner = .user(uid)) throws {
        try core.keys.delete(request(["alias": alias]), in: call(owner))
    }

    @discardableResult
    func setPasscode(
        _ text: String, current: String? = nil, code: RecoveryCode? = nil, newCode: Bool = false, isLogin: Bool = false
    ) throws -> RecoveryCode? {
        try core.passcodes.set(
            request([
                "passcode": secret(text), "current": current.map(secret), "recoveryCode": code,
                "newRecoveryCode": newCode,
                "isLoginPassword": isLogin,
            ]), in: call())
    }

    func lock() throws { try stores.lock(request([:]), in: call()) }

    func unlock(_ passcode: String? = nil) throws {
        try core.passcodes.unlock(request(["passcode": passcode.map(secret)]), in: call())
    }

    func logIn(_ password: String, changingTo new: String? = nil, isRemote: Bool = false) throws {
        try core.passcodes.offerLoginPassword(
            request(["password": secret(password), "newPassword": new.map(secret), "remote": isRemote]), in: call())
    }

    func state() throws -> UserState { try core.userStatus.state(request([:]), in: call()) }

    /// Newest first.
    func events(_ limit: Int, of owner: Owner = .user(uid)) throws -> [KeystoreAPI.Event] {
        try core.userStatus.events(request(["limit": limit]), in: call(owner))
    }

    /// Signs, and checks the signature.
    func sign(with key: Key, pin: String? = nil, as owner: Owner = .user(uid)) throws {
        let digest = try Random.bytes(32)
        let signature = try core.operations.sign(
            request(["alias": key.alias, "owner": key.owner, "digest": Bytes(digest), "pin": pin.map(secret)]),
            in: call(owner))
        #expect(try PublicKey(der: #require(key.publicKey)).isValid(signature: signature, forDigest: digest))
    }

    func answer(_ prompt: Prompt, with passcode: String?) throws {
        try core.passcodes.answerPrompt(request(["id": prompt.id, "passcode": passcode.map(secret)]), in: call())
    }

    /// Runs `call` while a prompter gives `answer` to each prompt, and refuses it if that fails.
    func withPrompter(answering passcode: String?, _ call: @escaping @Sendable () throws -> Void) throws {
        try withPrompter(call) { prompt in
            guard prompt.methods.contains(.passcode), (try? answer(prompt, with: passcode)) == nil else { return }
            try? answer(prompt, with: nil)
        }
    }

    /// Runs `body` on another thread, and has `show` deal with each prompt meanwhile.
    func withPrompter(_ body: @escaping @Sendable () throws -> Void, show: (Prompt) throws -> Void) throws {
        let (done, outcome) = (try Wakeup(), Monitor<Result<Void, any Error>?>(nil))
        try core.approvals.watchPrompts(request([:]), in: call()) { news in
            try Threads.spawn {
                let result = Result(catching: body)
                outcome.change { $0 = result }
                done.raise()
            }
            while try !Poll.wait(for: [(done.descriptor, .input), (news.ready, .input)], until: nil)[0] {
                for case .opened(let prompt) in try news.take() { try show(prompt) }
            }
        }
        try #require(outcome.read { $0 }).get()
    }

    /// The last manager's thread may hold the folder for a moment after it has reported.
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
        /// Nobody touches the reader, so it waits until it is called off.
        var isUntouched = false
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
        if state.withLock({ $0.isUntouched }) { _ = try? Poll.wait(for: [(cancel, .input)], until: nil) }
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

/// The parameter that `body` is refused for, or nil.
func invalidParameter(of body: () throws -> Void) -> String? {
    if case .invalidParameter(let parameter, _) = failure(of: body) { parameter } else { nil }
}

/// A request, read from these parameters as the service would read it.
func request<Parameters: Request>(_ parameters: KeyValuePairs<String, (any JSONEncodable)?>) throws -> Parameters {
    var fields = try Fields(JSON(parameters), .refuseUnknown)
    let request = try Parameters(from: &fields)
    try fields.finish()
    return request
}

func secret(_ text: String) -> SecretBytes { SecretBytes(copying: text.utf8) }

func caller(_ owner: Owner) -> Caller {
    Caller(owner: owner, uid: owner.uid ?? 61184, process: .init(pid: 1, startTime: 1, chosenName: "the test"))
}
