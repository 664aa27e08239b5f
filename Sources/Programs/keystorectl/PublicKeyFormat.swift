import CommandKit
import Cryptography
import JSON
import KeystoreAPI
import POSIX

extension PublicKey {
    /// The public half of a key, if it has one that can be relied on.
    init(of key: Key) throws {
        guard !key.invalidated else {
            throw Failure(
                cause: "the key '\(key.alias)' is invalidated, so its public key is not relied on",
                nextStep: "Use a copy of the public key that was exported earlier.", status: .refused)
        }
        guard let der: [UInt8] = key.publicKey else {
            throw Failure(
                cause: "'\(key.alias)' has no public key, because \(key.algorithm) is symmetric",
                nextStep: "Create a p256 key if others must verify or seal.")
        }
        try self.init(der: der)
    }

    /// RFC 7468.
    var pem: String {
        let der: [UInt8] = der
        let lines: [String] = stride(from: 0, to: der.count, by: 48).map { Base64.string(Array(der[$0...].prefix(48))) }
        return (["-----BEGIN PUBLIC KEY-----"] + lines + ["-----END PUBLIC KEY-----\n"]).joined(separator: "\n")
    }

    /// A line of `authorized_keys`, with the key as RFC 5656 encodes it.
    func sshLine(comment: String) -> String {
        let type: String = "ecdsa-sha2-nistp256"
        let fields: [[UInt8]] = [Array(type.utf8), Array("nistp256".utf8), point]
        let blob: [UInt8] = fields.flatMap { UInt32($0.count).bigEndianBytes + $0 }
        return "\(type) \(Base64.string(blob)) \(comment.printable)\n"
    }

    /// RFC 7518.
    var jwk: JSON {
        JSON(["kty": "EC", "crv": "P-256", "x": Self.base64URL(coordinates.x), "y": Self.base64URL(coordinates.y)])
    }

    private static func base64URL(_ bytes: [UInt8]) -> String {
        String(Base64.string(bytes).prefix { $0 != "=" }.map { $0 == "+" ? "-" : $0 == "/" ? "_" : $0 })
    }
}
