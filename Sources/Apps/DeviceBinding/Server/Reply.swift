import KeystoreDeviceAuthn
import KeystoreJSON

/// A server's answer in JSON, with a status of 2xx or 4xx.
package struct Reply {
    /// The most of a server's own words that an error repeats.
    private static let quoteLimit: Int = 400

    let server: String
    let status: Int
    package let body: JSON

    var errorID: ErrorID? { body["error"]?.text("id").flatMap(ErrorID.init) }

    /// The body of a success. Anything else is thrown as the error that it means.
    @discardableResult
    package func accepted() throws(DeviceBindingError) -> JSON {
        guard (200..<300).contains(status) else { throw refusal }
        return body
    }

    /// Reads a success, or its member `name`.
    package func decoded<Value: JSONDecodable>(_ name: String? = nil, as _: Value.Type = Value.self)
        throws(DeviceBindingError) -> Value
    {
        let body = try accepted()
        do {
            guard let name else { return try Value(json: body, .ignoreUnknown) }
            var fields = try Fields(body, .ignoreUnknown)
            return try fields.required(name)
        } catch {
            throw .badReply(server: server, reason: error.description)
        }
    }

    private var refusal: DeviceBindingError {
        switch errorID {
        case .sessionInactive, .firstFactorRequired: return .notSignedIn
        case .refreshRequired: return .signInTooOld
        case .secondFactorRequired: return .secondFactorRequired
        case .notAdmitted: return .notAdmitted
        case .flowExpired: return .flowExpired
        default: break
        }
        if let ui = body["ui"] { return refusal(in: ui) }
        if status == 401 { return .notSignedIn }
        guard ![404, 405].contains(status), let words = body["error"].flatMap(Self.words) else {
            return .badReply(server: server, reason: "HTTP \(status)")
        }
        return Self.refused([words])
    }

    /// A refused submission returns its flow, with messages on the whole or on a field.
    private func refusal(in ui: JSON) -> DeviceBindingError {
        let messages = ([ui] + ui.list("nodes")).flatMap { $0.list("messages") }
        for message in messages {
            switch message["id"] {
            case .integer(MessageID.wrongPassword): return .wrongPassword
            case .integer(MessageID.wrongInvitation): return .wrongInvitation
            case .integer(MessageID.deviceRefused): return .keyRefused
            default: continue
            }
        }
        return Self.refused(messages.compactMap { $0.text("text") })
    }

    private static func words(of error: JSON) -> String? {
        ["reason", "message", "id"].compactMap(error.text).first { !$0.isEmpty }
    }

    private static func refused(_ sentences: [String]) -> DeviceBindingError {
        let text = String(sentences.joined(separator: " ").unicodeScalars.prefix(quoteLimit))
        return .refused(reason: text.isEmpty ? "it gave no reason" : text.hasSuffix(".") ? "\(text.dropLast())" : text)
    }
}
