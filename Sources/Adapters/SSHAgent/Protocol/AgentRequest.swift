import SSHWire

/// A client's message, without its length. Reading one is a pure function of its bytes, and never fails.
package enum AgentRequest: Equatable, Sendable {
    case list
    case sign(key: [UInt8], data: [UInt8], flags: UInt32)
    case listExtensions
    /// Nil if it is malformed.
    case bind(SessionBind?)
    /// Adding keys, or removing all or a token's. Its contents may be secret, and are not copied.
    case manage
    case remove(key: [UInt8])
    /// The password is not copied. It is all that follows `passwordOffset`.
    case lock, unlock
    case unknown
    case malformed

    static let passwordOffset: Int = 5

    package init(parsing message: some RandomAccessCollection<UInt8>) {
        var reader = SSHReader(message)
        self = (try? Self.read(&reader)) ?? .malformed
    }

    private static func read<Bytes>(_ reader: inout SSHReader<Bytes>) throws(MalformedSSH) -> AgentRequest {
        let request: AgentRequest
        switch try reader.byte() {
        case 11: request = .list
        case 13:
            request = try .sign(key: Array(reader.string()), data: Array(reader.string()), flags: reader.uint32())
        case 17, 19...21, 25, 26: return .manage
        case 18: request = try .remove(key: Array(reader.string()))
        case let kind where kind == 22 || kind == 23:
            // OpenSSH's agent exits, and so loses its keys, at a password that is not a C string.
            let password = try reader.string()
            guard !password.isEmpty, !password.contains(0) else { throw MalformedSSH() }
            request = kind == 22 ? .lock : .unlock
        case 27:
            let name = try reader.string()
            if name.elementsEqual(SessionBind.name.utf8) { return .bind(try? SessionBind(reading: &reader)) }
            guard name.elementsEqual("query".utf8) else { return .unknown }
            request = .listExtensions
        default: return .unknown
        }
        try reader.finish()
        return request
    }
}
