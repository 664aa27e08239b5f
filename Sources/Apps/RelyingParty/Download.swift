internal import CCurl

/// Fetches a list that the configuration names.
enum Download {
    private static let limit: Int = 16 << 20
    private static let seconds: Int = 20

    /// Only HTTPS, or plain HTTP on loopback. Redirects are not followed.
    static func get(_ url: String) throws(SetupError) -> [UInt8] {
        guard let origin = Origin(url), origin.isSecure else {
            throw SetupError("\(url) is not an https URL", nextStep: "Use https, or a file.")
        }
        guard let curl = curl_easy_init() else { throw SetupError("libcurl did not start", nextStep: "Try again.") }
        defer { curl_easy_cleanup(curl) }
        var body: [UInt8] = []
        let code: CURLcode = withUnsafeMutablePointer(to: &body) { body in
            let setup: [CURLcode] = [
                shim_curl_set_text(curl, CURLOPT_URL, url),
                // A proxy would take plain HTTP off the machine.
                origin.isEncrypted ? CURLE_OK : shim_curl_set_text(curl, CURLOPT_NOPROXY, "*"),
                shim_curl_set_number(curl, CURLOPT_TIMEOUT, seconds),
                shim_curl_set_number(curl, CURLOPT_NOSIGNAL, 1), shim_curl_set_number(curl, CURLOPT_FAILONERROR, 1),
                shim_curl_set_writer(
                    curl,
                    { bytes, _, count, context in
                        guard let body = context?.assumingMemoryBound(to: [UInt8].self),
                            body.pointee.count + count <= Download.limit
                        else { return 0 }
                        body.pointee += UnsafeRawBufferPointer(start: bytes, count: count)
                        return count
                    }, body),
            ]
            return setup.first { $0 != CURLE_OK } ?? curl_easy_perform(curl)
        }
        guard code == CURLE_OK else {
            throw SetupError(
                "\(url): \(String(cString: curl_easy_strerror(code)))", nextStep: "Check the URL and the network.")
        }
        return body
    }
}
