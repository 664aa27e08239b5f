import KeystoreJSON

/// The kind of a key. `Status.algorithms` lists those that a daemon offers.
public struct Algorithm: Term, JSONCodable {
    /// NIST P-256: signs (ECDSA), seals (HPKE) or agrees (ECDH).
    public static let p256: Algorithm = Algorithm(rawValue: "p256")
    /// NIST P-384: signs (ECDSA).
    public static let p384: Algorithm = Algorithm(rawValue: "p384")
    /// Signs, with either `Padding`, or decrypts (RSA-OAEP).
    public static let rsa2048: Algorithm = Algorithm(rawValue: "rsa2048")
    /// Signs, with either `Padding`, or decrypts (RSA-OAEP).
    public static let rsa3072: Algorithm = Algorithm(rawValue: "rsa3072")
    /// Signs, with either `Padding`, or decrypts (RSA-OAEP).
    public static let rsa4096: Algorithm = Algorithm(rawValue: "rsa4096")
    /// Signs whole messages, at the level `software` only.
    public static let ed25519: Algorithm = Algorithm(rawValue: "ed25519")
    /// Seals with AES-256-GCM.
    public static let aes256: Algorithm = Algorithm(rawValue: "aes256")
    /// Signs with HMAC-SHA256.
    public static let hmacSha256: Algorithm = Algorithm(rawValue: "hmacSha256")
    /// Those that this release knows.
    public static let allCases: [Algorithm] = [
        .p256, .p384, .rsa2048, .rsa3072, .rsa4096, .ed25519, .aes256, .hmacSha256,
    ]

    /// The word that the protocol uses.
    public let rawValue: String

    /// Takes any word, known or not.
    public init(rawValue: String) { self.rawValue = rawValue }
}

/// The one thing that a key may do.
public struct Purpose: Term, JSONCodable {
    /// Makes signatures, or HMACs.
    public static let sign: Purpose = Purpose(rawValue: "sign")
    /// Both sealing and unsealing.
    public static let seal: Purpose = Purpose(rawValue: "seal")
    /// Agrees on a secret by ECDH.
    public static let agree: Purpose = Purpose(rawValue: "agree")
    /// Opens what anyone encrypted to an RSA key with OAEP.
    public static let decrypt: Purpose = Purpose(rawValue: "decrypt")
    /// Those that this release knows.
    public static let allCases: [Purpose] = [.sign, .seal, .agree, .decrypt]

    /// The word that the protocol uses.
    public let rawValue: String

    /// Takes any word, known or not.
    public init(rawValue: String) { self.rawValue = rawValue }
}

/// Where a key is used.
public struct SecurityLevel: Term, JSONCodable {
    /// Made and used inside the TPM.
    public static let tpm: SecurityLevel = SecurityLevel(rawValue: "tpm")
    /// Used in the daemon's memory, and sealed at rest.
    public static let software: SecurityLevel = SecurityLevel(rawValue: "software")
    /// Those that this release knows.
    public static let allCases: [SecurityLevel] = [.tpm, .software]

    /// The word that the protocol uses.
    public let rawValue: String

    /// Takes any word, known or not.
    public init(rawValue: String) { self.rawValue = rawValue }
}

/// Where a key came from.
public struct Origin: Term, JSONCodable {
    /// It was made in this keystore.
    public static let generated: Origin = Origin(rawValue: "generated")
    /// It has existed outside the keystore.
    public static let imported: Origin = Origin(rawValue: "imported")
    /// It came back from a recovery kit.
    public static let restored: Origin = Origin(rawValue: "restored")
    /// Those that this release knows.
    public static let allCases: [Origin] = [.generated, .imported, .restored]

    /// The word that the protocol uses.
    public let rawValue: String

    /// Takes any word, known or not.
    public init(rawValue: String) { self.rawValue = rawValue }
}

/// The hash under a signature.
public struct HashAlgorithm: Term, JSONCodable {
    /// SHA-256.
    public static let sha256: HashAlgorithm = HashAlgorithm(rawValue: "sha256")
    /// SHA-384.
    public static let sha384: HashAlgorithm = HashAlgorithm(rawValue: "sha384")
    /// SHA-512.
    public static let sha512: HashAlgorithm = HashAlgorithm(rawValue: "sha512")
    /// Those that this release knows.
    public static let allCases: [HashAlgorithm] = [.sha256, .sha384, .sha512]

    /// The word that the protocol uses.
    public let rawValue: String

    /// Takes any word, known or not.
    public init(rawValue: String) { self.rawValue = rawValue }
}

/// How an RSA key signs a digest.
public struct Padding: Term, JSONCodable {
    /// RSASSA-PKCS1-v1_5.
    public static let pkcs1: Padding = Padding(rawValue: "pkcs1")
    /// RSASSA-PSS, with the digest's hash for MGF1 and a salt as long as the digest.
    public static let pss: Padding = Padding(rawValue: "pss")
    /// Those that this release knows.
    public static let allCases: [Padding] = [.pkcs1, .pss]

    /// The word that the protocol uses.
    public let rawValue: String

    /// Takes any word, known or not.
    public init(rawValue: String) { self.rawValue = rawValue }
}

/// What protects a store's device key.
public struct BackendKind: Term, JSONCodable {
    /// The TPM: elsewhere, a copy of the store gives only what a recovery code opens.
    public static let tpm: BackendKind = BackendKind(rawValue: "tpm")
    /// A file or a systemd credential: no protection from root or from someone with the disk.
    public static let file: BackendKind = BackendKind(rawValue: "file")
    /// Those that this release knows.
    public static let allCases: [BackendKind] = [.tpm, .file]

    /// The word that the protocol uses.
    public let rawValue: String

    /// Takes any word, known or not.
    public init(rawValue: String) { self.rawValue = rawValue }
}
