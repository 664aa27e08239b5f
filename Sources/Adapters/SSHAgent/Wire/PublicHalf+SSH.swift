import KeystoreCryptography
import KeystoreJSON
import KeystoreText

extension PublicHalf {
    /// The first word of a line of `authorized_keys`.
    package var sshType: String {
        switch kind {
        case .p256, .p384: "ecdsa-sha2-\(sshCurve)"
        case .rsa2048, .rsa3072: "ssh-rsa"
        case .ed25519: "ssh-ed25519"
        }
    }

    /// The key as RFC 4253, RFC 5656 and RFC 8709 encode it.
    package var sshBlob: [UInt8] {
        let fields: [UInt8] =
            switch numbers {
            case .rsa(let modulus, let exponent): SSHWire.mpint(exponent) + SSHWire.mpint(modulus)
            case .curve(let point): SSHWire.string(sshCurve) + SSHWire.string(point)
            case .edwards(let point): SSHWire.string(point)
            }
        return SSHWire.string(sshType) + fields
    }

    private var sshCurve: String { "nistp\(kind.size * 8)" }
}

/// What `ssh-keygen -l` prints for the key with this encoding.
package func sshFingerprint(of blob: [UInt8]) throws(CryptographyError) -> String {
    "SHA256:" + Base64.string(try HashFunction.sha256.hash(blob)).prefix { $0 != "=" }
}
