import CPKCS11
import Glibc
import KeystoreClient
import KeystoreCryptography

/// All that lives from `C_Initialize` to `C_Finalize`. Guarded by `ModuleLock`.
///
/// A child after `fork` may go on with its parent's sessions. If it calls `C_Initialize`, as the specification wants,
/// they end. It keeps the token either way, because servers clear their workers' environment.
final class Library {
    nonisolated(unsafe) private static var current: Library?
    /// Never reused, so that a stale handle names nothing.
    nonisolated(unsafe) private static var lastHandle: CK_ULONG = 0

    let token: Token
    let renewal: Renewal
    /// Only reported back to the host. It opens nothing.
    var isLoggedIn: Bool = false
    private(set) var sessions: [CK_SESSION_HANDLE: Session] = [:]
    private let pid: pid_t = getpid()

    private init(token: Token) {
        self.token = token
        renewal = Renewal(on: token)
    }

    static func initialize() throws {
        try require(current?.pid != getpid(), else: CKR_CRYPTOKI_ALREADY_INITIALIZED)
        current = Library(token: current?.token ?? Token(socket: Keystore.defaultSocket))
    }

    static func finalize() throws {
        try running().closeAllSessions()
        current = nil
    }

    static func running() throws -> Library { try required(current, else: CKR_CRYPTOKI_NOT_INITIALIZED) }

    static func newHandle() -> CK_ULONG {
        lastHandle += 1
        return lastHandle
    }

    func openSession(isWritable: Bool) -> CK_SESSION_HANDLE {
        let handle = Self.newHandle()
        sessions[handle] = Session(isWritable: isWritable)
        return handle
    }

    func session(_ handle: CK_SESSION_HANDLE) throws -> Session {
        try required(sessions[handle], else: CKR_SESSION_HANDLE_INVALID)
    }

    func closeSession(_ handle: CK_SESSION_HANDLE) throws {
        try require(sessions.removeValue(forKey: handle) != nil, else: CKR_SESSION_HANDLE_INVALID)
        if sessions.isEmpty { isLoggedIn = false }
    }

    func closeAllSessions() {
        sessions = [:]
        isLoggedIn = false
    }

    /// Every session sees the objects of all sessions.
    func holder(of handle: CK_OBJECT_HANDLE) -> Session? { sessions.values.first { $0.objects[handle] != nil } }

    func attributes(of handle: CK_OBJECT_HANDLE) throws -> Attributes {
        try required(
            token.object(handle)?.attributes ?? holder(of: handle)?.objects[handle],
            else: CKR_OBJECT_HANDLE_INVALID)
    }

    /// A public key of the token or of a session, whose attribute `use` is true.
    func publicKey(_ handle: CK_OBJECT_HANDLE, to use: CK_ATTRIBUTE_TYPE) throws -> (PublicHalf, PublicHalf.Kind) {
        let attributes = try required(try? attributes(of: handle), else: CKR_KEY_HANDLE_INVALID)
        guard attributes.isSet(use), let key = attributes.publicKey, let kind = key.kind else {
            throw Failure(CKR_KEY_FUNCTION_NOT_PERMITTED)
        }
        return (key, kind)
    }

    func find(_ template: Template) throws -> [CK_OBJECT_HANDLE] {
        try token.find(template)
            + sessions.values.flatMap { $0.objects.filter { $0.value.match(template) }.keys }.sorted()
    }
}
