import KeystoreDeviceAuthn
import KeystoreJSON

/// An account's server with its pins, for a module that must still reach it when the account is gone.
package struct ServerAddress: Equatable {
    private let server: Server

    package var url: String { server.url }

    /// The server that an account remembers, and the key that it has there. Nil if it remembers none.
    package static func remembered(by account: Account) throws -> (server: ServerAddress, key: KeyID?)? {
        guard try StateFile.exists(for: account.name, in: account.folder) else { return nil }
        let state = try StateFile(for: account.name, in: account.folder).read()
        return state.server.map { (ServerAddress(server: $0), state.key?.id) }
    }

    /// Calls a route without a session. With `seconds`, it waits no longer than that.
    package func post(_ body: JSON, to path: String, seconds: Int?) throws -> Reply {
        let connection = Connection(to: server)
        connection.seconds = seconds
        return try connection.send("POST", path, body)
    }
}

extension ServerAddress: JSONCodable {
    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        server = try Server(json: json, strictness)
    }

    package var json: JSON { server.json }
}
