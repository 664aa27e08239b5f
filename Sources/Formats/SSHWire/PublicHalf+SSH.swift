import KeystoreCryptography
import KeystorePOSIX
import KeystoreText

extension PublicHalf {
    private static let sshCurves: [String: Int] = ["nistp256": 256, "nistp384": 384, "nistp521": 521]

    /// Reads the fields that follow a key's type. Nil for a type that is not known.
    package init?<Bytes>(sshType type: String, reading reader: inout SSHReader<Bytes>) throws(MalformedSSH) {
        switch type {
        case "ssh-ed25519":
            self.init(.edwards(point: Array(try reader.string())))
            guard kind != nil else { throw MalformedSSH() }
        case "ssh-rsa":
            let exponent = Array(try reader.magnitude())
            self.init(.rsa(modulus: Array(try reader.magnitude()), exponent: exponent))
        default:
            guard let (curve, bits) = Self.sshCurves.first(where: { type == "ecdsa-sha2-\($0.key)" }) else {
                return nil
            }
            guard try reader.name() == curve else { throw MalformedSSH() }
            self.init(.ec(bits: bits, point: Array(try reader.string())))
        }
    }

    /// The first word of a line of `authorized_keys`.
    package var sshType: String {
        switch numbers {
        case .ec: "ecdsa-sha2-\(sshCurve)"
        case .rsa: "ssh-rsa"
        case .edwards: "ssh-ed25519"
        }
    }

    /// The key as RFC 4253, RFC 5656 and RFC 8709 encode it.
    package var sshBlob: [UInt8] {
        let fields =
            switch numbers {
            case .rsa(let modulus, let exponent): SSHWriter.mpint(exponent) + SSHWriter.mpint(modulus)
            case .ec(_, let point): SSHWriter.string(sshCurve) + SSHWriter.string(point)
            case .edwards(let point): SSHWriter.string(point)
            }
        return SSHWriter.string(sshType) + fields
    }

    /// A line of `authorized_keys`.
    package func sshLine(comment: String) -> String { "\(sshType) \(Base64.string(sshBlob)) \(comment.printable)" }

    private var sshCurve: String { "nistp\(bits)" }
}

/// What `ssh-keygen -l` prints for the key with this encoding.
package func sshFingerprint(of blob: [UInt8]) throws(CryptographyError) -> String {
    "SHA256:" + Base64.string(try HashFunction.sha256.hash(blob)).prefix { $0 != "=" }
}
