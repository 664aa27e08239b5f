@_exported import KeystoreAPI
import KeystorePOSIX
@_exported import SecretMemory

/// A client of keystored.
///
/// ```swift
/// let keystore = try Keystore.connect()
/// let key = try keystore.createKeyIfAbsent("login", .p256)
/// let signature = try keystore.sign(nonce, with: key.alias)
/// ```
///
/// Threads and tasks may share one value; their calls run side by side. Every call has a blocking form, which also
/// works in a child after `fork`, and an `async` one, which ends with `KeystoreError.cancelled` when its task is
/// cancelled. After a daemon restart the next call reconnects. A call that may have changed or counted something is never
/// repeated: it fails with `KeystoreError.connectionLost`.
public struct Keystore: Sendable {
    let pool: ConnectionPool
    let workers: Workers = Workers()
    let pipeline: Pipeline
    /// Whose keys calls are about, if not the caller's.
    private(set) var owner: String?
    /// The id that a key must have.
    private(set) var keyID: String?
    private(set) var requester: Int32?
    private(set) var approvalScope: String?
    private(set) var absentAttribute: String?
    private var served: Descriptor?

    private init(pool: ConnectionPool) {
        self.pool = pool
        self.pipeline = Pipeline(on: pool)
    }

    /// Where the daemon is: `$KEYSTORED_SOCKET`, else `/run/keystored/socket`, and only if that does not exist a
    /// private daemon's `$XDG_RUNTIME_DIR/keystored/socket`. A setuid program ignores both variables.
    public static var defaultSocket: String {
        if let path = Environment.value(of: "KEYSTORED_SOCKET") { return path }
        guard case .success(nil) = Result(catching: { try Files.status(of: Release.systemSocket) }),
            let path = Environment.value(of: "XDG_RUNTIME_DIR").map({ "\($0)/\(Release.userSocket)" }),
            (try? Files.status(of: path)) != nil
        else { return Release.systemSocket }
        return path
    }

    /// Connects to the daemon, or fails with `KeystoreError.unreachable`.
    public static func connect(socket: String = defaultSocket) throws(KeystoreError) -> Keystore {
        try connect(socket: socket, by: nil)
    }

    /// Connects to the daemon, or fails with `KeystoreError.unreachable`.
    public static func connect(socket: String = defaultSocket) async throws(KeystoreError) -> Keystore {
        try await Workers().run { _ throws(KeystoreError) in try connect(socket: socket, by: nil) }
    }

    /// A client whose connecting and calls, watches apart, all end by one `deadline`, on `Clocks.monotonic`.
    package static func connect(socket: String, by deadline: Duration?) throws(KeystoreError) -> Keystore {
        let pool = ConnectionPool(socket: socket, deadline: deadline)
        pool.keep(try Connection(to: socket, by: deadline))
        return Keystore(pool: pool)
    }

    /// The path of the daemon's socket.
    public var socket: String { pool.socket }

    /// A client that manages the keys of `owner`, such as `uid:1000` or `unit:nginx.service`.
    ///
    /// Root may manage anyone's keys and leases, and sign and seal with those keys. A user may manage those of their own
    /// apps. The same goes for secrets, whose values only root can read, and only a unit's.
    /// Unsealing, agreeing, decrypting and attesting are refused. Calls about a lock, a passcode or the audit log concern the
    /// owner's user. Only `status` and the prompts stay the caller's own.
    public func acting(for owner: String) -> Keystore {
        var keystore = self
        keystore.owner = owner
        return keystore
    }

    /// A client that acts only on the key of this id, and gets `keyNotFound` if its alias has passed to another.
    ///
    /// Calls that name no existing key, such as listing and those for leases, are as without it.
    public func expecting(id: String) -> Keystore {
        var keystore = self
        keystore.keyID = id
        return keystore
    }

    /// A client whose uses of keys say whom they are for, and which of them one lasting approval may cover.
    ///
    /// - Parameters:
    ///   - requester: The pid of the program that this one acts for, which a prompt then names.
    ///   - scope: Up to 256 bytes, such as a host's name. An approval covers only calls with the same scope.
    /// - Returns: The client.
    public func asking(for requester: Int32? = nil, scope: String? = nil) -> Keystore {
        var keystore = self
        keystore.requester = requester
        keystore.approvalScope = scope
        return keystore
    }

    /// A client for signing alone, which gets `keyNotFound` if the key has an attribute of this name.
    package func expecting(noAttribute name: String?) -> Keystore {
        var keystore = self
        keystore.absentAttribute = name
        return keystore
    }

    /// A client whose blocking calls are cancelled, with their prompts, once the peer of `socket` has finished sending.
    package func serving(_ socket: Descriptor) -> Keystore {
        var keystore = self
        keystore.served = socket
        return keystore
    }

    func run<Value>(_ call: Call<Value>) throws(KeystoreError) -> Value {
        try pool.perform(call, Cancellation.current ?? Cancellation(), for: served)
    }

    func run<Value>(_ call: Call<Value>) async throws(KeystoreError) -> Value {
        try await workers.run(in: call.lane) { [pool] cancellation throws(KeystoreError) in
            try pool.perform(call, cancellation)
        }
    }
}

extension Keystore {
    /// A client that connects at its first call. Each call, once sent, passes its socket to `wait`, which returns when
    /// there is input: a library that runs under a lock lets go of it there.
    package init(socket: String, awaitingReplies wait: ReplyWait? = nil) {
        self.init(pool: ConnectionPool(socket: socket, deadline: nil, awaitReply: wait))
    }
}
