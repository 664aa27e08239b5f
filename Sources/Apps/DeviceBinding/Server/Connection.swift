import KeystoreJSON
import KeystorePOSIX
import KeystoreWebClient
import SecretMemory

/// JSON requests to one server. The one place where HTTP's failures become `DeviceBindingError`.
final class Connection {
    /// A 429 is waited out this often, and for this long in all, before the caller hears of it.
    private static let pauses: Int = 2
    private static let pauseSeconds: Int = 10
    private static let valuesInReply: Int = 50_000

    let server: Server
    /// Set by a caller who would rather do without an answer than wait. Then a 429 is not waited out.
    var seconds: Int?
    /// The server was reached under its pins, and spoke JSON.
    private(set) var hasAnswered: Bool = false

    init(to server: Server) { self.server = server }

    /// `path` starts with a slash.
    func send(
        _ method: String, _ path: String, _ body: JSON? = nil, token: SecretBytes? = nil
    ) throws -> Reply {
        try send(method, url: server.url + path, body, token: token)
    }

    func send(_ method: String, url: String, _ body: JSON?, token: SecretBytes?) throws -> Reply {
        try checkOrigin(of: url)
        let json = SecretBytes(copying: "application/json".utf8)
        var request = WebRequest(method, url)
        request.authorities = try server.authorities()
        request.pinnedKey = server.pinnedKey
        request.body = body?.serialized()
        request.seconds = seconds ?? request.seconds
        request.headers = [("Accept", json)]
        if body != nil { request.headers.append(("Content-Type", json)) }
        if let token { request.headers.append(("X-Session-Token", token)) }
        return try reply(from: patientResponse(to: request))
    }

    func checkOrigin(of url: String) throws(DeviceBindingError) {
        guard KeystoreWebClient.Origin(url) == server.origin else {
            throw badReply(
                "it points to \(KeystoreWebClient.Origin(url)?.description ?? "no origin"), which is not followed")
        }
    }

    func badReply(_ reason: String) -> DeviceBindingError { .badReply(server: server.url, reason: reason) }

    private func patientResponse(to request: WebRequest) throws -> WebResponse {
        var pauses = self.seconds == nil ? Self.pauses : 0
        var seconds = Self.pauseSeconds
        while true {
            let response = try response(to: request)
            guard response.status == 429 else { return response }
            let wait = response.retryAfter ?? 1
            guard pauses > 0, wait <= seconds else { throw DeviceBindingError.throttled(retrySeconds: wait) }
            pauses -= 1
            seconds -= wait
            try Cancellation.sleep(for: .seconds(wait))
        }
    }

    private func response(to request: WebRequest) throws -> WebResponse {
        try Cancellation.check()
        do {
            return try request.send()
        } catch {
            try Cancellation.check()
            throw meaning(of: error)
        }
    }

    private func meaning(of error: WebError) -> DeviceBindingError {
        switch error {
        case .notAllowed(let reason): .invalidArgument(reason: reason)
        case .unreachable(let reason): .unreachable(server: server.url, reason: reason)
        case .untrusted(let reason): .untrusted(server: server.url, reason: reason)
        case .noReply(let reason): .noReply(server: server.url, reason: reason)
        case .badReply(let reason): badReply(reason)
        }
    }

    private func reply(from response: WebResponse) throws(DeviceBindingError) -> Reply {
        let status = response.status
        guard status < 500 else { throw .serverUnavailable(server: server.url, status: status) }
        guard !(300..<400).contains(status) else {
            throw badReply("a redirect (HTTP \(status)), which is not followed")
        }
        guard status != 204 else { return Reply(server: server.url, status: status, body: JSON([:])) }
        guard let body = try? JSON(parsing: response.body, maxValues: Self.valuesInReply) else {
            throw badReply("it is not JSON (HTTP \(status))")
        }
        hasAnswered = true
        return Reply(server: server.url, status: status, body: body)
    }
}
