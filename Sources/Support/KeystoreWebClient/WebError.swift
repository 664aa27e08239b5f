import KeystorePOSIX

/// Why a request got no usable reply.
package enum WebError: Error, Equatable, CustomStringConvertible {
    /// The request is not one that may be sent.
    case notAllowed(String)
    /// No connection was made, so nothing was sent.
    case unreachable(String)
    /// The server is not the one that the CA or the pinned key names. Nothing was sent.
    case untrusted(String)
    /// The reply did not come whole and in time. The request may have taken effect.
    case noReply(String)
    /// The reply is not HTTP, or is too long. The request may have taken effect.
    case badReply(String)

    package var description: String {
        switch self {
        case .notAllowed(let reason), .unreachable(let reason), .untrusted(let reason), .noReply(let reason),
            .badReply(let reason):
            reason.printable
        }
    }
}
