import KeystoreCryptography
import KeystorePOSIX
import SSHWire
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
    /// Ten times what guides advise, and a minute or two of work. A damaged count could otherwise mean years.
    private static let mostRounds: Int = 10_000

    private let cipher: String
    private let salt: [UInt8]
    private let rounds: Int
    private let publicHalf: PublicHalf
    private let privatePart: SecretBytes

    private var isEncrypted: Bool { cipher != "none" }

    /// The reader points into secret memory, and whatever is private goes from there straight into `SecretBytes`.
    static func read(_ body: SecretBytes, passphrase: () throws -> SecretBytes) throws -> KeyPair {
        do {
            let key = try body.withBytes(OpenSSHKey.init)
            return try (key.isEncrypted ? key.decrypt(with: passphrase()) : key.privatePart).withBytes(key.pair)
        } catch is MalformedSSH {
            throw KeyDecodingError.malformed
        }
    }

    private init(_ body: UnsafeRawBufferPointer) throws {
        var reader = SSHReader(body)
        guard try reader.bytes(Self.magic.count).elementsEqual(Self.magic) else { throw MalformedSSH() }
        cipher = try reader.name()
        let kdf = try reader.name()
        guard cipher == "none" || (kdf == "bcrypt" && Self.ciphers[cipher] != nil) else {
            throw KeyDecodingError.unsupportedEncryption
        }
        var options = SSHReader(try reader.string())
        salt = cipher == "none" ? [] : Array(try options.string())
        rounds = cipher == "none" ? 0 : Int(clamping: try options.uint32())
        guard rounds <= Self.mostRounds else {
            throw KeyDecodingError.tooCostly(asked: "\(rounds) rounds", limit: "\(Self.mostRounds)")
        }
        let count = try reader.uint32()
        guard count == 1 else { throw count == 0 ? MalformedSSH() : KeyFileError.severalKeys }
        publicHalf = try Self.publicHalf(in: reader.string())
        privatePart = SecretBytes(copying: try reader.string())
    }

    /// Most of the ciphers have no tag, so none is relied on: the key must be the one that the public key names.
    private func pair(in plaintext: UnsafeRawBufferPointer) throws -> KeyPair {
        var reader = SSHReader(plaintext)
        guard try reader.uint32() == reader.uint32() else {
            throw isEncrypted ? KeyDecodingError.wrongPassphrase : KeyDecodingError.malformed
        }
        // The type and, but for RSA, the public key are repeated before the private numbers.
        _ = try reader.string()
        let pair: KeyPair
        switch publicHalf.numbers {
        case .rsa:
            let numbers = try (0..<6).map { _ in SecretBytes(copying: try reader.magnitude()) }
            pair = try KeyPair(
                n: numbers[0], e: numbers[1], d: numbers[2], p: numbers[4], q: numbers[5], qInv: numbers[3])
        case .ec(let bits, _):
            _ = try (reader.string(), reader.string())
            pair = try KeyPair(secret: SecretBytes(copying: reader.magnitude()), kind: bits == 256 ? .p256 : .p384)
        case .edwards(let point):
            _ = try reader.string()
            pair = try KeyPair(secret: SecretBytes(copying: reader.string().prefix(point.count)), kind: .ed25519)
        }
        guard pair.publicHalf == publicHalf else { throw KeyFileError.unsound }
        return pair
    }

    private func decrypt(with passphrase: SecretBytes) throws -> SecretBytes {
        guard !salt.isEmpty, rounds > 0, let name = Self.ciphers[cipher] else { throw MalformedSSH() }
        let algorithm = try ForeignCipher(named: name)
        let size = algorithm.keySize
        // OpenSSH's ChaCha20 takes a second key instead of an IV, and starts at block 1 with a nonce of zero.
        let count = size + (cipher == Self.chaCha ? size : algorithm.ivSize)
        let derived = try BcryptKDF.derive(count: count, from: passphrase, salt: salt, rounds: rounds)
        let iv =
            cipher == Self.chaCha ? SecretBytes(count: algorithm.ivSize) { $0[0] = 1 } : derived.slice(size..<count)
        return try algorithm.decrypt(privatePart, key: derived.slice(0..<size), iv: iv)
    }

    private static func publicHalf(in blob: Slice<UnsafeRawBufferPointer>) throws -> PublicHalf {
        var reader = SSHReader(blob)
        let type = try reader.name()
        guard let half = try PublicHalf(sshType: type, reading: &reader), half.isRSA || half.bits <= 384 else {
            throw type.hasPrefix("sk-")
                ? KeyFileError.securityKey : KeyDecodingError.unsupportedKey("\(type.prefix(64))")
        }
        guard half.kind != nil else {
            throw half.isRSA ? KeyDecodingError.unsupportedKey("\(half.bits)-bit RSA") : .malformed
        }
        return half
    }
}
