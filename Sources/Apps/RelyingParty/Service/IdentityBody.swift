import KeystoreJSON
import KeystorePOSIX

/// The body that makes or replaces an identity. What this server cannot keep is refused, since to drop it would make
/// another identity than the one asked for.
struct IdentityBody {
    let traits: JSON
    let state: Identity.State?
    let password: SecretText?

    init(_ body: JSON) throws {
        try body.refuseFields(beyond: ["schema_id", "state", "traits", "credentials"])
        try body["credentials"]?.refuseFields(beyond: ["password"], in: "credentials.")
        let credential = body["credentials"]?["password"]
        try credential?.refuseFields(beyond: ["config"], in: "credentials.password.")
        try credential?["config"]?.refuseFields(beyond: ["password"], in: "credentials.password.config.")
        var fields = try Fields(body, .ignoreUnknown)
        guard try fields.optional("schema_id") ?? "default" == "default" else {
            throw APIError(400, "The only schema_id of an identity is default.")
        }
        state = try fields.optional("state", as: String.self).map { word throws(APIError) in
            guard let state = Identity.State(rawValue: word) else {
                throw APIError(400, "The state of an identity is active or inactive.")
            }
            return state
        }
        traits = body["traits"] ?? .null
        password = try credential?["config"]?["password"].map { try SecretText(json: $0, .ignoreUnknown) }
    }
}

extension JSON {
    /// For an administrator's request. A field that asks for nothing passes, since Ory's SDKs send those.
    func refuseFields(beyond known: [String], in path: String = "") throws(APIError) {
        guard case .object(let members) = self else { throw APIError(400, "\(path.dropLast()) must be an object.") }
        for member in members where !known.contains(member.name) {
            switch member.value {
            case .null, .bool(false): continue
            case .array(let items) where items.isEmpty: continue
            case .object(let items) where items.isEmpty: continue
            default:
                let name = String(member.name.unicodeScalars.prefix(64)).printable
                throw APIError(400, "This server does not support \(path)\(name). Leave it out.")
            }
        }
    }
}
