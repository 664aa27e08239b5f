internal import CKeystoreCurl
import KeystorePOSIX
import SecretMemory

/// A libcurl handle, used once.
///
/// libcurl copies headers and bodies into blocks of its own, and is started so that it wipes them. HTTP/1.1 keeps them
/// out of nghttp2, which would not. OpenSSL's record buffers are wiped only in a program with `CWipingAllocator`.
final class Transfer {
    private static let startup: CURLcode = shim_curl_start()
    private static let connectSeconds: Int = 10

    private let curl: UnsafeMutableRawPointer
    private var headers: UnsafeMutablePointer<curl_slist>?
    private var received: SecretBuffer? = SecretBuffer()
    private var room: Int = 0
    /// Until then nothing of the request has left.
    private var isConnected: Bool = false

    init() throws(WebError) {
        guard Self.startup == CURLE_OK, let curl = curl_easy_init() else { throw .unreachable("libcurl did not start") }
        self.curl = curl
    }

    deinit {
        curl_easy_cleanup(curl)
        curl_slist_free_all(headers)
    }

    func perform(_ request: WebRequest, to origin: Origin) throws(WebError) -> WebResponse {
        defer { withExtendedLifetime(self) {} }
        room = request.responseLimit
        try route(request, to: origin)
        try describe(request)
        let code = curl_easy_perform(curl)
        guard code == CURLE_OK, let body = received.take()?.finish() else { throw error(code, of: request, to: origin) }
        let wait = Int(clamping: shim_curl_retry_after(curl))
        return WebResponse(
            status: shim_curl_number(curl, CURLINFO_RESPONSE_CODE), body: body, retryAfter: wait > 0 ? wait : nil)
    }

    private func route(_ request: WebRequest, to origin: Origin) throws(WebError) {
        try set(CURLOPT_URL, request.url)
        try set(CURLOPT_HTTP_VERSION, Int(CURL_HTTP_VERSION_1_1))
        try set(CURLOPT_SSLVERSION, Int(CURL_SSLVERSION_TLSv1_2))
        try set(CURLOPT_NOSIGNAL, 1)
        // To libcurl, 0 means no limit.
        try set(CURLOPT_TIMEOUT, max(request.seconds, 1))
        try set(CURLOPT_CONNECTTIMEOUT, Self.connectSeconds)
        // Otherwise libcurl outwaits a name server that is silent, whatever the limits. Its thread ends by itself.
        try set(CURLOPT_QUICK_EXIT, 1)
        try check(shim_curl_give_up_when(curl) { _, _, _, _, _ in Cancellation.isRequested ? 1 : 0 })
        // A proxy would take the request off the machine, and to its own loopback.
        if origin.isLoopback { try set(CURLOPT_PROXY, "") }
        if let key = request.pinnedKey { try set(CURLOPT_PINNEDPUBLICKEY, key) }
        if let text = request.authorities {
            try check(text.withBytes { shim_curl_trust_only(curl, $0.baseAddress, $0.count) })
        }
        let notice: curl_prereq_callback = { context, _, _, _, _ in
            context.map { Unmanaged<Transfer>.fromOpaque($0) }?.takeUnretainedValue().isConnected = true
            return CURL_PREREQFUNC_OK
        }
        try check(shim_curl_when_connected(curl, notice, Unmanaged.passUnretained(self).toOpaque()))
    }

    private func describe(_ request: WebRequest) throws(WebError) {
        try set(CURLOPT_CUSTOMREQUEST, request.method)
        // libcurl sends none by itself, and web firewalls refuse a request that has none.
        try set(CURLOPT_USERAGENT, "devicebind")
        try addHeader(Array("Expect:".utf8))
        for (name, value) in request.headers { try addHeader(SecretBytes(joining: Array("\(name): ".utf8), value)) }
        try check(shim_curl_set_pointer(curl, CURLOPT_HTTPHEADER, headers))
        if let body = request.body {
            try set(CURLOPT_POSTFIELDSIZE, body.count)
            try check(body.withBytes { shim_curl_set_pointer(curl, CURLOPT_COPYPOSTFIELDS, $0.baseAddress) })
        }
        let writer: curl_write_callback = { bytes, _, count, context in
            guard let context else { return 0 }
            let part = UnsafeRawBufferPointer(start: bytes, count: count)
            return Unmanaged<Transfer>.fromOpaque(context).takeUnretainedValue().keep(part) ? count : 0
        }
        try check(shim_curl_set_writer(curl, writer, Unmanaged.passUnretained(self).toOpaque()))
    }

    private func keep(_ part: UnsafeRawBufferPointer) -> Bool {
        guard part.count <= room else { return false }
        room -= part.count
        received?.append(SecretBytes(copying: part))
        return true
    }

    private func addHeader(_ line: some ByteSource) throws(WebError) {
        let longer = SecretBytes(joining: line, [0] as [UInt8]).withBytes {
            curl_slist_append(headers, $0.baseAddress?.assumingMemoryBound(to: CChar.self))
        }
        guard let longer else { throw .unreachable("libcurl is out of memory") }
        headers = longer
    }

    private func set(_ option: CURLoption, _ value: Int) throws(WebError) {
        try check(shim_curl_set_number(curl, option, value))
    }

    private func set(_ option: CURLoption, _ value: String) throws(WebError) {
        try check(shim_curl_set_text(curl, option, value))
    }

    private func check(_ code: CURLcode) throws(WebError) {
        guard code == CURLE_OK else { throw .notAllowed("libcurl refuses the request: \(Self.words(code))") }
    }

    private static func words(_ code: CURLcode) -> String { String(cString: curl_easy_strerror(code)) }

    private func error(_ code: CURLcode, of request: WebRequest, to origin: Origin) -> WebError {
        guard isConnected else { return errorBeforeRequest(code, to: origin) }
        return switch code {
        case CURLE_WRITE_ERROR: .badReply("the reply is longer than \(request.responseLimit) bytes")
        case CURLE_UNSUPPORTED_PROTOCOL, CURLE_WEIRD_SERVER_REPLY: .badReply("the reply is not HTTP")
        case CURLE_OPERATION_TIMEDOUT: .noReply("no whole reply came in time")
        case CURLE_GOT_NOTHING, CURLE_PARTIAL_FILE, CURLE_RECV_ERROR, CURLE_SEND_ERROR:
            .noReply("the connection ended before the reply did")
        default: .noReply(Self.words(code))
        }
    }

    private func errorBeforeRequest(_ code: CURLcode, to origin: Origin) -> WebError {
        let tunnel = shim_curl_number(curl, CURLINFO_HTTP_CONNECTCODE)
        guard tunnel < 300 else { return .unreachable("the proxy answered with the status \(tunnel)") }
        let variable = ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"].first {
            !origin.isLoopback && Environment.value(of: $0) != nil
        }
        let hint = variable.map { " (\($0) names a proxy)" } ?? ""
        return switch code {
        case CURLE_URL_MALFORMAT: .notAllowed("the address is not a valid URL")
        case CURLE_COULDNT_RESOLVE_HOST: .unreachable("its name is not known")
        case CURLE_COULDNT_RESOLVE_PROXY: .unreachable("the proxy's name is not known")
        case CURLE_COULDNT_CONNECT: .unreachable("nothing accepts the connection" + hint)
        case CURLE_OPERATION_TIMEDOUT: .unreachable("no connection was made in time" + hint)
        // libcurl gives this code too when a certificate names a trusted authority and has another's signature.
        case CURLE_SSL_CONNECT_ERROR:
            .untrusted("the TLS handshake failed: it broke off, or the certificate is not signed by a trusted CA")
        case CURLE_PEER_FAILED_VERIFICATION: .untrusted("its certificate is expired, for another name or not trusted")
        case CURLE_SSL_PINNEDPUBKEYNOTMATCH: .untrusted("its key is not the pinned one")
        case CURLE_SSL_CACERT_BADFILE: .untrusted("the authorities' certificates cannot be read")
        default: .unreachable(Self.words(code) + hint)
        }
    }
}
