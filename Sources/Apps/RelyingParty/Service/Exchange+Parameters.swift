import KeystoreJSON
import KeystorePOSIX
import SecretMemory

/// What a request asks for is done or refused. Passed over, it would have a caller act on what it never asked for.
extension Exchange {
    /// The values with which a parameter asks for what the server does anyway.
    private static let idleValues: [String: String] = [
        "return_session_token_exchange_code": "false", "identity_schema": "default",
    ]

    func refuseParameters(beyond known: [String]) throws(APIError) {
        for (name, _) in request.query {
            guard known.contains(name) else {
                throw APIError(
                    400, "This route takes no parameter \(String(name.unicodeScalars.prefix(64)).printable).")
            }
            guard name == "include_credential" || request.query.count(where: { $0.name == name }) == 1 else {
                throw APIError(400, "The parameter \(name) is given twice.")
            }
        }
    }

    func refuseParameters(among unsupported: [String]) throws(APIError) {
        for name in unsupported {
            guard request.parameters(name).allSatisfy({ $0.isEmpty || $0.lowercased() == Self.idleValues[name] }) else {
                throw APIError(400, "This server does not support the parameter \(name). Leave it out.")
            }
        }
    }

    /// A parameter's values, in lowercase.
    func choices(_ name: String, among known: [String]) throws(APIError) -> [String] {
        let values = request.parameters(name).filter { !$0.isEmpty }.map { $0.lowercased() }
        guard values.allSatisfy(known.contains) else {
            throw APIError(400, "The parameter \(name) is one of: \(known.joined(separator: ", ")).")
        }
        return values
    }

    /// What the submission of a flow wants passed to the hooks, with any event that it causes.
    func transientPayload() throws(APIError) -> JSON? {
        guard let payload = try request.json()["transient_payload"] else { return nil }
        guard payload.serialized().count <= Limits.transientPayloadBytes else {
            throw APIError(400, "transient_payload is over \(Limits.transientPayloadBytes) bytes.")
        }
        return payload
    }
}
