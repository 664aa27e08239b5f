import KeystoreCryptography
import KeystorePEM
import KeystorePOSIX
import SecretMemory

/// What a file holds in place of a private key that can be read.
package enum KeyFileContent: Equatable, Sendable {
    case publicKey, certificate, request, pkcs7, unknown
    case pkcs12, javaKeystore, nssDatabase, putty, sshCom, ssh1, openPGP, age, ageEncrypted, jwk, microsoft, tpm
    /// A PEM block of some program's own. This is how its label starts.
    case labelled(String)

    /// The first match counts.
    private static let beginnings: [([UInt8], KeyFileContent)] = [
        ([0xFE, 0xED, 0xFE, 0xED], .javaKeystore), ([0xCE, 0xCE, 0xCE, 0xCE], .javaKeystore),
        ([0x1E, 0xF1, 0xB5, 0xB0], .microsoft), ([0x07, 0x02, 0x00, 0x00], .microsoft),
        ([0xBA, 0xDC, 0xC0, 0xDE], .tpm),
        // The tag of a secret key's packet, in each of its forms.
        ([0x94], .openPGP), ([0x95], .openPGP), ([0xC5], .openPGP),
    ]
    private static let phrases: [(String, KeyFileContent)] = [
        ("PuTTY-User-Key-File", .putty), ("SSH PRIVATE KEY FILE FORMAT 1", .ssh1), ("PGP PRIVATE KEY", .openPGP),
        ("private-key", .openPGP), ("PGP PUBLIC KEY", .publicKey), ("AGE-SECRET-KEY-", .age),
        ("AGE ENCRYPTED FILE", .ageEncrypted), ("age-encryption.org/", .ageEncrypted), ("\"kty\"", .jwk),
        ("nssPrivate", .nssDatabase), ("TSS2 KEY BLOB", .tpm),
        // How every line of authorized_keys goes on after its type.
        (" AAAA", .publicKey),
    ]

    /// For a file whose blocks hold no private key.
    init(_ blocks: [PEMBlock]) {
        let known: [(PEMBlock.Kind, KeyFileContent)] = [
            (.certificate, .certificate), (.pkcs7, .pkcs7), (.publicKey, .publicKey), (.request, .request),
        ]
        self = known.first { kind, _ in blocks.contains { $0.kind == kind } }?.1 ?? .unknown
    }

    /// For a private key's block that could not be read. Nil if its label is one whose sound blocks are.
    init?(unread block: PEMBlock) {
        switch block.label.dropLast(PEMBlock.Kind.privateKey.rawValue.count) {
        case "", "ENCRYPTED", "RSA", "EC", "DSA", "OPENSSH": return nil
        case "TSS2": self = .tpm
        case "SSH2ENCRYPTED": self = .sshCom
        case let other: self = .labelled(String(other))
        }
    }

    /// For a file without PEM blocks. Nil for DER that may be a private key, or the start of one.
    init?(bare file: SecretBytes) {
        let outer = DEROutline(file)
        let isDER = file.withBytes { $0.first == 0x30 }
        switch isDER ? outer.tags : [] {
        case [0x30, 0x03], [0x02, 0x02]:
            guard outer.isWhole else { return nil }
            self = .publicKey
        case [0x30, 0x30, 0x03]:
            let fields = DEROutline(outer.parts[0]).tags
            // Only a revocation list has a time among its own fields.
            self =
                fields.contains(0x17) || fields.contains(0x18) ? .unknown : fields.count > 4 ? .certificate : .request
        case [0x02, 0x30], [0x02, 0x30, 0x30]:
            guard outer.parts[0].equalsInConstantTime(DER.integer(3)) else { return nil }
            self = .pkcs12
        case [0x06, 0xA0]: self = .pkcs7
        case let tags where tags.first == 0x06 && tags.suffix(3) == [0x02, 0x04, 0x04]: self = .tpm
        case let tags where tags.first == 0x02 || tags.first == 0x30:
            let keys: [[UInt8]] = [[0x02, 0x30, 0x04], [0x02, 0x04], [0x30, 0x04], [0x02, 0x02, 0x02, 0x02]]
            guard outer.isWhole, !keys.contains(where: tags.starts(with:)) else { return nil }
            self = .unknown
        default:
            self =
                file.withBytes { bytes in
                    Self.beginnings.first { bytes.starts(with: $0.0) }?.1
                        ?? Self.phrases.first { bytes.mentions($0.0) }?.1
                } ?? .unknown
        }
    }
}

extension UnsafeRawBufferPointer {
    /// Every format names itself near the start.
    fileprivate func mentions(_ phrase: String) -> Bool {
        let text = Array(phrase.utf8)
        return indices.prefix(64 << 10).contains { self[$0] == text[0] && self[$0...].starts(with: text) }
    }
}
