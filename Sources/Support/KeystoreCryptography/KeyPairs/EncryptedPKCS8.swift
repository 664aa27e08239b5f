internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

/// A private key under a passphrase, by PBES1 or PBES2 (RFC 8018), scrypt (RFC 7914) or PKCS#12's schemes (RFC 7292).
package struct EncryptedPKCS8 {
    /// Several times what the most careful tools choose. A damaged count would otherwise mean hours of work.
    private static let mostRounds: Int = 10_000_000
    /// The bytes that scrypt fills, in all its `p` passes together. It is N = 2^20 with the usual r = 8.
    private static let mostScryptBytes: Int = 1 << 30
    private static let pbes2: ObjectID = [1, 2, 840, 113_549, 1, 5, 13]
    private static let pbkdf2: ObjectID = [1, 2, 840, 113_549, 1, 5, 12]
    private static let scrypt: ObjectID = [1, 3, 6, 1, 4, 1, 11_591, 4, 11]

    private enum Derivation {
        case rounds(Int)
        /// OpenSSL's own reading of it stops at 32 MiB.
        case scrypt(salt: [UInt8], n: Int, r: Int, p: Int, cipher: ObjectID, iv: [UInt8])
    }

    private let der: SecretBytes
    private let ciphertext: [UInt8]
    private let derivation: Derivation

    /// Nil for DER of another shape. What costs too much is refused here, before a passphrase is asked for.
    package init?(_ der: SecretBytes) throws(KeyDecodingError) {
        let outline = DEROutline(der)
        guard outline.isWhole, outline.tags == [0x30, 0x04] else { return nil }
        guard let scheme = try? ASN1(outline.parts[0].disclosed).children(atLeast: 2),
            let ciphertext = try? ASN1(outline.parts[1].disclosed).octets()
        else { throw .malformed }
        guard let derivation = try? Self.derivation(of: scheme) else { throw .unsupportedEncryption }
        switch derivation {
        case .rounds(let count):
            guard count > 0 else { throw .malformed }
            guard count <= Self.mostRounds else {
                throw .tooCostly(asked: "\(count) rounds", limit: "\(Self.mostRounds)")
            }
        case .scrypt(_, let n, let r, let p, _, _):
            guard n > 1, n.nonzeroBitCount == 1, r > 0, p > 0 else { throw .malformed }
            // With a small N, hashing the r·p blocks before and after the passes is most of the work.
            guard max(n, 256) <= Self.mostScryptBytes / 128 / r / p else {
                throw .tooCostly(
                    asked: "scrypt with N=\(n), r=\(r), p=\(p)", limit: "N*r*p = \(Self.mostScryptBytes / 128)")
            }
        }
        self.der = der
        self.ciphertext = ciphertext
        self.derivation = derivation
    }

    /// Whether a guess takes no time that a user would notice.
    package var isCheap: Bool {
        if case .rounds(let count) = derivation { count <= 100_000 } else { false }
    }

    /// What comes out is not authenticated.
    package func decrypt(with passphrase: SecretBytes) throws -> SecretBytes {
        defer { ERR_clear_error() }
        ForeignCipher.allowRetired()
        switch derivation {
        case .rounds: return try decryptByOpenSSL(with: passphrase)
        case .scrypt(let salt, let n, let r, let p, let name, let iv):
            guard let cipher = try? ForeignCipher(named: name.name), cipher.ivSize == iv.count else {
                throw KeyDecodingError.unsupportedEncryption
            }
            let key = try SecretBytes(count: cipher.keySize) { key in
                let result = passphrase.withBytes {
                    EVP_PBE_scrypt(
                        UnsafeRawPointer($0.start).assumingMemoryBound(to: CChar.self), $0.count, salt, salt.count,
                        UInt64(n), UInt64(r), UInt64(p), UInt64(2 * Self.mostScryptBytes), key.start, key.count)
                }
                guard result == 1 else { throw KeyDecodingError.scryptFailed(mebibytes: (n * r) >> 13) }
            }
            // The padding stays, and is passed over like any bytes after a key.
            return try cipher.decrypt(SecretBytes(copying: ciphertext), key: key, iv: SecretBytes(copying: iv))
        }
    }

    private func decryptByOpenSSL(with passphrase: SecretBytes) throws -> SecretBytes {
        guard let sealed = der.parsed(by: { d2i_X509_SIG(nil, $0, $1) }) else { throw KeyDecodingError.malformed }
        defer { X509_SIG_free(sealed) }
        var scheme: UnsafePointer<X509_ALGOR>?
        X509_SIG_get0(sealed, &scheme, nil)
        return try Handle(EVP_CIPHER_CTX_new(), free: EVP_CIPHER_CTX_free).use { context in
            let isReady = passphrase.withBytes {
                EVP_PBE_CipherInit(
                    scheme?.pointee.algorithm, UnsafeRawPointer($0.start).assumingMemoryBound(to: CChar.self),
                    Int32(clamping: $0.count), scheme?.pointee.parameter, context, 0) == 1
            }
            guard isReady else { throw KeyDecodingError.unsupportedEncryption }
            var count: Int32 = 0
            var last: Int32 = 0
            let plain = try SecretBytes(count: ciphertext.count + Int(EVP_MAX_BLOCK_LENGTH)) { plain in
                guard
                    EVP_DecryptUpdate(context, plain.start, &count, ciphertext, Int32(clamping: ciphertext.count)) == 1,
                    EVP_DecryptFinal_ex(context, plain.start + Int(count), &last) == 1
                else { throw KeyDecodingError.wrongPassphrase }
            }
            return plain.slice(0..<Int(count + last))
        }
    }

    /// Nil for a function whose cost is not known. All the others state a salt first, and their cost next.
    private static func derivation(of scheme: [ASN1]) throws(MalformedASN1) -> Derivation? {
        let parameters = try scheme[1].children(atLeast: 2)
        guard try scheme[0].identifier() == pbes2 else { return .rounds(try parameters[1].integer()) }
        let function = try parameters[0].children(atLeast: 2)
        switch try function[0].identifier() {
        case pbkdf2: return .rounds(try function[1].children(atLeast: 2)[1].integer())
        case scrypt:
            let costs = try function[1].children(atLeast: 4)
            let cipher = try parameters[1].children(atLeast: 2)
            return try .scrypt(
                salt: costs[0].octets(), n: costs[1].integer(), r: costs[2].integer(), p: costs[3].integer(),
                cipher: cipher[0].identifier(), iv: cipher[1].octets())
        default: return nil
        }
    }
}
