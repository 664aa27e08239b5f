import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// A private key in the format of OpenSSH's PROTOCOL.key. Its public key lies outside the encryption, so a key that no
/// keystore holds is refused before a passphrase is asked for.
struct OpenSSHKey {
    private static let magic: [UInt8] = Array("openssh-key-v1\0".utf8)
    private static let chaCha: String = "chacha20-poly1305@openssh.com"
    /// OpenSSL's name for each of OpenSSH's ciphers.
    private static let ciphers: [String: String] = [
        "aes128-ctr": "AES-128-CTR", "aes192-ctr": "AES-192-CTR", "aes256-ctr": "AES-256-CTR",
        "aes128-cbc": "AES-128-CBC", "aes192-cbc": "AES-192-CBC", "aes256-cbc": "AES-256-CBC",
        "aes128-gcm@openssh.com": "AES-128-GCM", "aes256-gcm@openssh.com": "AES-256-GCM", "3des-cbc": "DES-EDE3-CBC",
        chaCha: "ChaCha20",
    ]
    /// Far above what people choose. A damaged count would otherwise keep the command busy for years.
    private static let mostRounds: Int = 1 << 16

    private let cipher: String
    private let kdfOptions: SecretBytes
    private let publicHalf: PublicHalf
    private let privatePart: SecretBytes

    var isEncrypted: Bool { cipher != "none" }

    init(_ body: SecretBytes) throws {
        var fields: Fields = Fields(rest: body)
        guard try fields.take(Self.magic.count).equalsInConstantTime(Self.magic) else {
            throw KeyDecodingError.malformed
        }
        cipher = try fields.name()
        let kdf: String = try fields.name()
        guard cipher == "none" || (kdf == "bcrypt" && Self.ciphers[cipher] != nil) else {
            throw KeyDecodingError.unsupportedEncryption
        }
        kdfOptions = try fields.string()
        let count: Int = try fields.integer()
        guard count == 1 else { throw count == 0 ? KeyDecodingError.malformed : KeyFileError.severalKeys }
        publicHalf = try Self.publicHalf(in: fields.string())
        privatePart = try fields.string()
    }

    /// Most of the ciphers have no tag, so none is relied on: the key must be the one that the public key names.
    func open(passphrase: () throws -> SecretBytes) throws -> KeyPair {
        var fields: Fields = Fields(rest: isEncrypted ? try decrypt(with: passphrase()) : privatePart)
        guard try fields.integer() == fields.integer() else {
            throw isEncrypted ? KeyDecodingError.wrongPassphrase : KeyDecodingError.malformed
        }
        _ = try fields.name()
        let pair: KeyPair
        switch publicHalf.kind {
        case .rsa2048, .rsa3072:
            let numbers: [SecretBytes] = try (0..<6).map { _ in try fields.number() }
            pair = try KeyPair(
                n: numbers[0], e: numbers[1], d: numbers[2], p: numbers[4], q: numbers[5], qInv: numbers[3])
        case .p256, .p384:
            _ = try (fields.name(), fields.string())
            pair = try KeyPair(secret: fields.number(), kind: publicHalf.kind)
        case .ed25519:
            _ = try fields.string()
            pair = try KeyPair(secret: fields.string().slice(0..<publicHalf.kind.size), kind: .ed25519)
        }
        guard pair.publicHalf == publicHalf else { throw KeyFileError.unsound }
        return pair
    }

    private func decrypt(with passphrase: SecretBytes) throws -> SecretBytes {
        var options: Fields = Fields(rest: kdfOptions)
        let (salt, rounds): (SecretBytes, Int) = try (options.string(), options.integer())
        guard !salt.isEmpty, (1...Self.mostRounds).contains(rounds), let name: String = Self.ciphers[cipher] else {
            throw KeyDecodingError.malformed
        }
        let algorithm: ForeignCipher = try ForeignCipher(named: name)
        let size: Int = algorithm.keySize
        // OpenSSH's ChaCha20 takes a second key instead of an IV, and starts at block 1 with a nonce of zero.
        let count: Int = size + (cipher == Self.chaCha ? size : algorithm.ivSize)
        let derived: SecretBytes = try BcryptKDF.derive(count: count, from: passphrase, salt: salt, rounds: rounds)
        let iv: SecretBytes =
            cipher == Self.chaCha ? SecretBytes(count: algorithm.ivSize) { $0[0] = 1 } : derived.slice(size..<count)
        return try algorithm.decrypt(privatePart, key: derived.slice(0..<size), iv: iv)
    }

    private static func publicHalf(in blob: SecretBytes) throws -> PublicHalf {
        var fields: Fields = Fields(rest: blob)
        let half: PublicHalf?
        switch try fields.name() {
        case "ssh-rsa":
            let (exponent, modulus): ([UInt8], [UInt8]) = try (fields.number().disclosed, fields.number().disclosed)
            half = PublicHalf(.rsa(modulus: modulus, exponent: exponent))
            let bits: Int = modulus.count * 8 - (modulus.first?.leadingZeroBitCount ?? 0)
            guard half != nil else { throw KeyDecodingError.unsupportedKey("\(bits)-bit RSA") }
        case "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384":
            half = try PublicHalf(.ec(bits: fields.name() == "nistp256" ? 256 : 384, point: fields.string().disclosed))
        case "ssh-ed25519":
            let algorithm: [UInt8] = DER.sequence([DER.identifier([1, 3, 101, 112])])
            half = try PublicHalf(der: DER.sequence([algorithm, DER.bits(fields.string().disclosed)]))
        case let type: throw type.hasPrefix("sk-") ? KeyFileError.securityKey : KeyDecodingError.unsupportedKey(type)
        }
        guard let half: PublicHalf else { throw KeyDecodingError.malformed }
        return half
    }
}

/// Reads the types of RFC 4251 without copying them out of secret memory.
private struct Fields {
    private static let longestName: Int = 64

    var rest: SecretBytes

    mutating func take(_ count: Int) throws -> SecretBytes {
        guard count <= rest.count else { throw KeyDecodingError.malformed }
        defer { rest = rest.slice(count..<rest.count) }
        return rest.slice(0..<count)
    }

    mutating func integer() throws -> Int { try take(4).withBytes { $0.reduce(0) { $0 << 8 | Int($1) } } }

    mutating func string() throws -> SecretBytes { try take(integer()) }

    mutating func name() throws -> String {
        let bytes: SecretBytes = try string()
        guard bytes.count <= Self.longestName else { throw KeyDecodingError.malformed }
        return String(decoding: bytes.disclosed, as: UTF8.self)
    }

    /// Without leading zeros.
    mutating func number() throws -> SecretBytes {
        let bytes: SecretBytes = try string()
        return bytes.slice(bytes.withBytes { $0.prefix { $0 == 0 }.count }..<bytes.count)
    }
}
