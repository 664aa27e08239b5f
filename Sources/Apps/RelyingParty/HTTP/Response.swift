import KeystoreDeviceAuthn
import KeystoreJSON
import KeystoreText
import SecretMemory

struct Response {
    static let noContent: Response = Response(204)

    let status: Int
    let body: SecretBytes
    private(set) var headers: [(name: String, value: SecretBytes)] = []

    init(_ status: Int, body: SecretBytes = SecretBytes(copying: []), type: String? = nil) {
        self.status = status
        self.body = body
        add("Cache-Control", "no-store")
        add("X-Content-Type-Options", "nosniff")
        add("Content-Type", type)
    }

    init(_ value: some JSONEncodable) { self.init(200, value) }

    init(_ status: Int, _ value: some JSONEncodable) {
        self.init(status, body: value.json.serialized(), type: "application/json; charset=utf-8")
    }

    /// Nil adds no header.
    mutating func add(_ name: String, _ value: String?) {
        if let value { add(name, secret: SecretBytes(copying: value.utf8)) }
    }

    mutating func add(_ name: String, secret: SecretBytes) { headers.append((name, secret)) }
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
    /// For an administrator at the command line.
    private var nextStep: String?

    init(_ status: Int, _ reason: String, retryAfter: Int? = nil, nextStep: String? = nil) {
        self.status = status
        self.reason = reason
        self.retryAfter = retryAfter
        self.nextStep = nextStep
    }

    init(_ status: Int, _ id: ErrorID, _ reason: String) {
        self.status = status
        self.id = id
        self.reason = reason
    }

    /// One word for the log.
    var code: String {
        id?.rawValue ?? (Self.phrases[status] ?? "").lowercased().split(separator: " ").joined(separator: "_")
    }

    var response: Response {
        let error = JSON([
            "id": id?.rawValue, "code": status, "status": Self.phrases[status], "reason": reason, "message": reason,
        ])
        var response = Response(
            status,
            JSON(["error": error, "use_flow_id": newFlow, "authenticator_assurance_level": level.map { "aal\($0)" }]))
        response.add("Retry-After", retryAfter.map(String.init))
        if status == 401 { response.add("WWW-Authenticate", "Bearer") }
        return response
    }
}

extension APIError: DiagnosticError {
    var diagnostic: Diagnostic {
        let cause = String(reason.dropLast())
        let nextStep = nextStep ?? "Correct it, and try again."
        return switch status {
        case 404: ("NotFound", .notFound, cause, nextStep)
        case 409: ("Exists", .failed, cause, nextStep)
        default: ("Invalid", .usage, cause, nextStep)
        }
    }
}
