import SSHWire

/// What a signature over some bytes would be good for. Anything but an exact match is `other`.
package enum SignedData: Equatable, Sendable {
    /// RFC 4252, section 7. With OpenSSH's host-bound method it names a host key, and no other server accepts it.
    case login(sessionID: [UInt8], user: [UInt8], hostKey: [UInt8]?)
    /// OpenSSH's SSHSIG, which git and `ssh-keygen -Y sign` use.
    case document(namespace: [UInt8])
    case other

    static let documentMagic: [UInt8] = Array("SSHSIG".utf8)
    private static let userAuthRequest: UInt8 = 50

    package init(parsing data: [UInt8]) {
        self = (try? data.starts(with: Self.documentMagic) ? Self.document(in: data) : Self.login(in: data)) ?? .other
    }

    private static func document(in data: [UInt8]) throws(MalformedSSH) -> SignedData {
        var reader = SSHReader(data.dropFirst(documentMagic.count))
        let namespace = try reader.string()
        // A reserved field, the name of a hash, and the document's digest.
        _ = try (reader.string(), reader.name(), reader.string())
        try reader.finish()
        return .document(namespace: Array(namespace))
    }

    private static func login(in data: [UInt8]) throws(MalformedSSH) -> SignedData {
        var reader = SSHReader(data)
        let sessionID = try reader.string()
        guard try reader.byte() == userAuthRequest else { return .other }
        let user = try reader.string()
        guard try reader.name() == "ssh-connection" else { return .other }
        let method = try reader.name()
        let isHostBound = method == "publickey-hostbound-v00@openssh.com"
        guard isHostBound || method == "publickey", try reader.boolean() else { return .other }
        // The user's algorithm, and their key or certificate.
        _ = try (reader.name(), reader.string())
        let hostKey = isHostBound ? Array(try reader.string()) : nil
        try reader.finish()
        return .login(sessionID: Array(sessionID), user: Array(user), hostKey: hostKey)
    }
}
