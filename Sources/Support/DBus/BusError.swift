import KeystorePOSIX

package enum BusError: Error, CustomStringConvertible {
    /// The connection cannot be used any more.
    case broken(SystemError)
    case absent(service: String)
    case timedOut(method: String)
    case cancelled
    /// The other side answered with an error.
    case failed(name: String, message: String)
    /// A reply is not of the type that its interface declares.
    case malformed(method: String)

    /// What a caller's own library reports when no answer comes in time.
    package static let noReply: String = "org.freedesktop.DBus.Error.NoReply"

    package func isNamed(_ wanted: String) -> Bool {
        if case .failed(let name, _) = self { name == wanted } else { false }
    }

    package var description: String {
        switch self {
        case .broken(let error): error.description
        case .absent(let service): "\(service) is not on the bus"
        case .timedOut(let method): "\(method) got no answer in time"
        case .cancelled: "the call was cancelled"
        case .failed(let name, let message): "\(message) (\(name))"
        case .malformed(let method): "the answer to \(method) has an unexpected form"
        }
    }
}

/// Checks a call of sd-bus, which reports failure as a negated errno.
@discardableResult
func busCall(_ action: String, _ result: Int32) throws(BusError) -> Int32 {
    guard result >= 0 else { throw .broken(SystemError(action, code: -result)) }
    return result
}
