import KeystoreAPI
import KeystoreCryptography

/// A key's algorithm.
package enum KeyType: String, Word {
    package typealias Public = Algorithm

    case p256, p384, rsa2048, rsa3072, rsa4096, ed25519, aes256, hmacSha256

    init(_ pair: PublicHalf.Kind) {
        self =
            switch pair {
            case .p256: .p256
            case .p384: .p384
            case .rsa2048: .rsa2048
            case .rsa3072: .rsa3072
            case .rsa4096: .rsa4096
            case .ed25519: .ed25519
            }
    }
}

/// The one thing that a key is for.
package enum KeyPurpose: String, Word {
    package typealias Public = Purpose

    case sign, seal, agree, decrypt
}

/// Which engine holds a key. The best comes first.
package enum KeyLevel: String, Word {
    package typealias Public = SecurityLevel

    case tpm, software
}

enum KeyOrigin: String, Word {
    typealias Public = Origin

    case generated, imported, restored

    var isImport: Bool {
        switch self {
        case .generated: false
        case .imported, .restored: true
        }
    }
}
