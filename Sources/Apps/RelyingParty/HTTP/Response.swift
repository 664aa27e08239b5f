import KeystoreDeviceAuthn
import KeystoreJSON
import SecretMemory

struct Response {
    static let noContent: Response = Response(204, body: SecretBytes(copying: []), type: nil)

    let status: Int
    let body: SecretBytes
    var headers: [(name: String, value: String)] = [
        ("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff"),
    ]

    init(_ status: Int, body: SecretBytes, type: String?) {
        self.status = status
        self.body = body
        if let type { headers.append(("Content-Type", type)) }
    }

    init(_ value: some JSONEncodable) { self.init(200, value) }

    init(_ status: Int, _ value: some JSONEncodable) {
        self.init(status, body: value.json.serialized(), type: "application/json; charset=utf-8")
    }
}

/// A refusal that is not a flow, in the form that Ory's SDKs read.
struct APIError: Error {
    static let inactiveSession: APIError = APIError(401, .sessionInactive, "There is no valid session. Sign in.")
    static let busy: APIError = APIError(503, "The server is busy. Try again shortly.", retryAfter: 5)

    private static let phrases: [Int: String] = [
        400: "Bad Request", 401: "Unauthorized", 403: "Forbidden", 404: "Not Found", 405: "Method Not Allowed",
        409: "Conflict", 410: "Gone", 413: "Content Too Large", 429: "Too Many Requests",
        500: "Internal Server Error", 503: "Service Unavailable",
    ]

    let status: Int
    let reason: String
    private var id: ErrorID?
    private var retryAfter: Int?
    /// The flow that takes the place of an expired one.
    var newFlow: UUID?
    /// That of a session which falls short, for backends that go by the level and not by the status.
    var level: Int?

    init(_ status: Int, _ reason: String, retryAfter: Int? = nil) {
        self.status = status
        self.reason = reason
        self.retryAfter = retryAfter
    }

    init(_ status: Int, _ id: ErrorID, _ reason: String) {
        self.status = status
        self.id = id
        self.reason = reason
    }

    var response: Response {
        let error = JSON([
            "id": id?.rawValue, "code": status, "status": Self.phrases[status], "reason": reason, "message": reason,
        ])
        var response = Response(
            status,
            JSON(["error": error, "use_flow_id": newFlow, "authenticator_assurance_level": level.map { "aal\($0)" }]))
        if let retryAfter { response.headers.append(("Retry-After", String(retryAfter))) }
        if status == 401 { response.headers.append(("WWW-Authenticate", "Bearer")) }
        return response
    }
}
