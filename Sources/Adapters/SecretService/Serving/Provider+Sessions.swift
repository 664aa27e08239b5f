import DBus
import KeystoreCryptography
import KeystoreText
import SecretMemory

/// Sessions. Each serves only the client that opened it.
extension Provider {
    /// Python's secretstorage opens one for each item that it reads, and closes none.
    private static let mostSessions: Int = 100_000

    func openSession(_ request: Request) throws -> [BusValue] {
        guard clients[request.call.sender]?.sessions.count ?? 0 < Self.mostSessions else {
            throw ServiceError(.limitsExceeded, "A client may have \(Self.mostSessions) sessions. Close some.")
        }
        let path = ObjectPath.session(id: try Random.bytes(8).hex).description
        let session: Session
        let output: BusValue
        switch request.string(0) {
        case Session.plain:
            session = Session(plainAt: path)
            output = .string("")
        case Session.encrypted:
            let key = try Oakley2Key()
            session = try Session(at: path, agreedBy: key, with: request.arguments[1])
            output = .bytes(SecretBytes(copying: try key.publicValue))
        default: throw ServiceError(.notSupported, "The algorithms are \(Session.plain) and \(Session.encrypted).")
        }
        clients[request.call.sender, default: Client()].sessions[path] = session
        return [.variant(output), .path(path)]
    }

    func closeSession(_ request: Request) throws -> [BusValue] {
        guard clients[request.call.sender]?.sessions.removeValue(forKey: request.call.path) != nil else {
            throw ServiceError.noSession
        }
        return []
    }

    func session(_ path: BusValue?, of request: Request) throws -> Session {
        guard let session = clients[request.call.sender]?.sessions[path?.string ?? ""] else {
            throw ServiceError.noSession
        }
        return session
    }

    /// Reads the API's structure `Secret`, which names its session.
    func content(of secret: BusValue?, in request: Request) throws -> Content {
        try session(secret?[0], of: request).decode(secret)
    }
}
