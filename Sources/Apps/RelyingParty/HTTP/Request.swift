import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// A whole HTTP request. Any header or parameter may hold a secret.
struct Request {
    let method: String
    /// The segments between slashes.
    let path: [String]
    let query: [(name: String, value: SecretBytes)]
    /// Names are in lowercase.
    let headers: [(name: String, value: SecretBytes)]
    /// Nil if it was too long to keep, or not clearly framed.
    let body: SecretBytes?
    let peer: IPAddress?

    /// Whether the body's end can be found in one way only (RFC 9112, 5.1 and 6.3). libmicrohttpd takes the first of
    /// several lengths, and where a proxy takes another, one client's bytes pass for the next one's request.
    static func isFramedClearly(by headers: [(name: String, value: SecretBytes)]) -> Bool {
        let chunked = Array("chunked".utf8)
        return headers.count { ["content-length", "transfer-encoding"].contains($0.name) } <= 1
            && headers.allSatisfy { name, value in
                name.utf8.allSatisfy { $0 > 0x20 }
                    && (name != "transfer-encoding" || value.withBytes { $0.map { $0 | 0x20 } } == chunked)
            }
    }

    /// The values of a parameter that holds no secret.
    func parameters(_ name: String) -> [String] {
        query.filter { $0.name == name }.map { $0.value.withBytes { String(decoding: $0, as: UTF8.self) } }
    }

    /// An empty one counts as missing.
    func parameter(_ name: String) -> String? { parameters(name).first { !$0.isEmpty } }

    var bearerToken: SecretBytes? {
        guard let value = header("authorization"),
            value.withBytes({ $0.prefix(7).map { $0 | 0x20 } }) == Array("bearer ".utf8)
        else { return nil }
        return value.slice(7..<value.count).withoutSurroundingBlanks
    }

    var sessionToken: SecretBytes? { header("x-session-token")?.withoutSurroundingBlanks ?? bearerToken }

    /// Browsers end a cookie at the next semicolon. libmicrohttpd's parser would let a quote in an app's own cookie
    /// swallow ours.
    func cookie(_ name: String) -> SecretBytes? {
        let start = Array("\(name)=".utf8)
        let pairs = headers.filter { $0.name == "cookie" }.flatMap { _, value in
            value.withBytes { $0.split(separator: UInt8(ascii: ";")).map(\.indices) }.map {
                value.slice($0).withoutSurroundingBlanks
            }
        }
        return pairs.first { $0.withBytes { $0.starts(with: start) } }.map { $0.slice(start.count..<$0.count) }
    }

    func json() throws(APIError) -> JSON {
        do {
            let json = try JSON(parsing: body ?? SecretBytes(copying: []), maxValues: Limits.bodyValues)
            _ = try Fields(json, .ignoreUnknown)
            return json
        } catch {
            throw APIError(400, "The body is not a JSON object: \(error).")
        }
    }

    /// The nearest sender that is not a trusted proxy. What lies further left in the header is that sender's own word.
    func client(behind proxies: [AddressRange]) -> IPAddress? {
        var hops = headers.filter { $0.name == "x-forwarded-for" }.flatMap { header in
            header.value.withBytes { String(decoding: $0, as: UTF8.self) }.commaSeparatedItems
        }
        var client = peer
        while let sender = client, proxies.contains(where: { $0.contains(sender) }),
            let earlier = hops.popLast().flatMap(IPAddress.init(forwarded:))
        {
            client = earlier
        }
        return client
    }

    private func header(_ name: String) -> SecretBytes? {
        headers.first { $0.name == name && !$0.value.isEmpty }?.value
    }
}
