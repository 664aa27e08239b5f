import KeystoreDeviceAuthn
import KeystoreJSON

/// What an account keeps on disk. Nothing in it is of use without this machine's keystore.
struct AccountState {
    /// It also rises with the version of any record inside, so that it alone tells a newer file from a damaged one.
    static let version: Int = 1

    var server: Server?
    /// Every keystore key that may exist. One is listed before it is made, and until it is known to be gone.
    var aliases: [KeyAlias] = []
    var sessionKey: KeyAlias?
    /// The token, sealed by `sessionKey`.
    var session: [UInt8]?
    var key: KeyRecord?
    /// A key that was sent to the server, with no answer yet. Only the server knows whether it is enrolled.
    var pending: KeyRecord?

    var records: [KeyRecord] { [key, pending].compactMap { $0 } }

    /// The listed keys that nothing needs.
    var strayAliases: [KeyAlias] {
        var needed = records.flatMap { [$0.alias, $0.pin?.alias] }
        if session != nil || key != nil { needed.append(sessionKey) }
        return aliases.filter { !needed.contains($0) }
    }
}

extension AccountState: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        try fields.requireVersion(Self.version)
        server = try fields.optional("server")
        aliases = try fields.required("aliases")
        sessionKey = try fields.optional("sessionKey")
        session = try fields.optional("session", as: Bytes.self)?.array
        key = try fields.optional("key")
        pending = try fields.optional("pending")
    }

    var json: JSON {
        JSON([
            "version": Self.version, "server": server, "aliases": aliases, "sessionKey": sessionKey,
            "session": session.map(Bytes.init), "key": key, "pending": pending,
        ])
    }
}

/// This device's key for an account.
struct KeyRecord {
    let alias: KeyAlias
    let id: KeyID
    /// The id of the identity that enrolled it.
    let identity: String
    let name: String
    let verification: UserVerification
    let usesLegacyFields: Bool
    var allowsSoftware: Bool
    var pin: PINBlob?
    /// Refusals in a row. It only words the error: the count that matters is the server's.
    var wrongPINs: Int = 0
    /// A rotation was sent and not finished, so `pin` may hold a secret that the server has replaced.
    var isRotating: Bool = false
}

extension KeyRecord: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        id = try fields.required("id")
        alias = try fields.required("alias")
        identity = try fields.required("identity")
        name = try fields.required("name")
        verification = try fields.required("verification")
        usesLegacyFields = try fields.required("legacyFields")
        allowsSoftware = try fields.required("allowsSoftware")
        pin = try fields.optional("pin")
        wrongPINs = Int(UInt16(clamping: try fields.required("wrongPins", as: Int.self)))
        isRotating = try fields.required("rotating")
    }

    var json: JSON {
        JSON([
            "alias": alias, "id": id, "identity": identity, "name": name, "verification": verification,
            "legacyFields": usesLegacyFields, "allowsSoftware": allowsSoftware, "wrongPins": wrongPINs,
            "rotating": isRotating, "pin": pin,
        ])
    }
}

extension Fields {
    mutating func requireVersion(_ known: Int) throws(JSONError) {
        let version: Int = try required("version")
        guard version == known else { throw .field(path: "version", problem: "is \(version), and not \(known)") }
    }
}
