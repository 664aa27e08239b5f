import KeystoreCryptography

/// How a key signs for SSH: RFC 5656 for ECDSA, RFC 8332 for RSA and RFC 8709 for Ed25519.
struct SignatureScheme {
    private static let rsaSHA256: UInt32 = 2
    private static let rsaSHA512: UInt32 = 4

    /// Nil for Ed25519, which takes the whole message.
    let hash: HashFunction?
    private let name: String
    private let kind: PublicHalf.Kind

    /// As in OpenSSH, other keys ignore the flags for RSA.
    init(for key: PublicHalf, flags: UInt32) throws(Refusal) {
        guard flags & ~(Self.rsaSHA256 | Self.rsaSHA512) == 0 else {
            throw Refusal("the request has unknown flags (\(flags)).")
        }
        kind = key.kind
        switch kind {
        case .p256: (name, hash) = (key.sshType, .sha256)
        case .p384: (name, hash) = (key.sshType, .sha384)
        case .ed25519: (name, hash) = (key.sshType, nil)
        case .rsa2048, .rsa3072:
            guard flags != 0 else {
                throw Refusal("ssh-rsa signatures use SHA-1. Use rsa-sha2-256 or rsa-sha2-512, or a p256 key.")
            }
            (name, hash) = flags & Self.rsaSHA256 != 0 ? ("rsa-sha2-256", .sha256) : ("rsa-sha2-512", .sha512)
        }
    }

    /// The SSH form of a signature as the daemon gives it.
    func encode(_ signature: [UInt8]) throws(CryptographyError) -> [UInt8] {
        guard kind == .p256 || kind == .p384 else { return SSHWire.string(name) + SSHWire.string(signature) }
        let (r, s): ([UInt8], [UInt8]) = try ECDSASignature.numbers(of: signature, size: kind.size)
        return SSHWire.string(name) + SSHWire.string(SSHWire.mpint(r) + SSHWire.mpint(s))
    }
}
