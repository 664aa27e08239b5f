import KeystoreCryptography
import SSHWire

/// How a key signs for SSH: RFC 5656 for ECDSA, RFC 8332 for RSA and RFC 8709 for Ed25519.
struct SignatureScheme {
    private static let rsaSHA256: UInt32 = 2
    static let rsaSHA512: UInt32 = 4
    /// The random bytes that `ssh-add -T` has signed.
    private static let testSize: Int = 1024

    /// Nil for Ed25519, which takes the whole message.
    let hash: HashFunction?
    private let key: PublicHalf

    /// As in OpenSSH, other keys ignore the flags for RSA.
    init(for key: PublicHalf, flags: UInt32, data: [UInt8]) throws(Refusal) {
        guard flags & ~(Self.rsaSHA256 | Self.rsaSHA512) == 0 else {
            throw Refusal("the request has unknown flags (\(flags)).")
        }
        self.key = key
        switch key.kind {
        case .p256: hash = .sha256
        case .p384: hash = .sha384
        case .ed25519: hash = nil
        case .rsa2048, .rsa3072, .rsa4096:
            // Before OpenSSH 9.3, that test names no hash, and accepts any.
            guard flags != 0 || (data.count == Self.testSize && SignedData(parsing: data) == .other) else {
                throw Refusal("ssh-rsa signatures use SHA-1. Use rsa-sha2-256 or rsa-sha2-512, or a p256 key.")
            }
            hash = flags & Self.rsaSHA256 != 0 ? .sha256 : .sha512
        case nil: throw Refusal("the agent cannot sign with a key of the kind \(key).")
        }
    }

    /// The SSH form of a signature as the daemon gives it.
    func encode(_ signature: [UInt8]) throws(CryptographyError) -> [UInt8] {
        let name = key.isRSA ? (hash == .sha256 ? "rsa-sha2-256" : "rsa-sha2-512") : key.sshType
        guard case .ec(let bits, _) = key.numbers else { return SSHWriter.string(name) + SSHWriter.string(signature) }
        let (r, s) = try ECDSASignature.numbers(of: signature, size: bits / 8)
        return SSHWriter.string(name) + SSHWriter.string(SSHWriter.mpint(r) + SSHWriter.mpint(s))
    }
}
