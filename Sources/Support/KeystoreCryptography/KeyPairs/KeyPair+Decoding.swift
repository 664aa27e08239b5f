internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

/// Why bytes from a key file give no key pair.
package enum KeyDecodingError: Error, Equatable {
    case malformed
    /// Damage to the encrypted bytes looks the same.
    case wrongPassphrase
    /// OpenSSL does not know the encryption.
    case unsupportedEncryption
    /// Trying a passphrase would take too long, or too much memory.
    case tooCostly(asked: String, limit: String)
    case scryptFailed(mebibytes: Int)
    /// A key of a kind that no keystore holds, such as "1024-bit RSA".
    case unsupportedKey(String)
}

/// The forms in which files hold private keys. A pair that is read here needs `checkSoundness` before any use.
extension KeyPair {
    /// Reads PKCS#8, PKCS#1 or SEC 1.
    package init(der: SecretBytes) throws {
        defer { ERR_clear_error() }
        let info = PrivateKeyInfo(der)
        if let name = info?.foreignAlgorithm { throw KeyDecodingError.unsupportedKey(name) }
        // OpenSSL would also read some faulty PKCS#8, whose algorithm has not been seen here.
        guard info != nil || [[0x02, 0x02], [0x02, 0x04]].contains(DEROutline(der).tags.prefix(2)) else {
            throw KeyDecodingError.malformed
        }
        guard let key = (info?.firstVersion ?? der).parsed(by: { d2i_AutoPrivateKey(nil, $0, $1) }) else {
            throw KeyDecodingError.malformed
        }
        try self.init(decoded: Handle(key, free: EVP_PKEY_free))
        guard info?.agrees(with: publicHalf) != false else { throw KeyDecodingError.malformed }
    }

    /// Reads what a passphrase has opened. One wrong passphrase in 256 gives valid padding, and some ciphers have none.
    package init(decrypted der: SecretBytes) throws {
        do {
            try self.init(der: der)
        } catch KeyDecodingError.malformed {
            throw KeyDecodingError.wrongPassphrase
        }
    }

    /// Reads a PEM block that is encrypted in the traditional way, which the value of its `DEK-Info` header names.
    package init(encrypted body: SecretBytes, dekInfo: String, passphrase: SecretBytes) throws {
        defer { ERR_clear_error() }
        ForeignCipher.allowRetired()
        var header = Array("Proc-Type: 4,ENCRYPTED\nDEK-Info: \(dekInfo)\n".utf8CString)
        var cipher = EVP_CIPHER_INFO()
        guard PEM_get_EVP_CIPHER_INFO(&header, &cipher) == 1 else { throw KeyDecodingError.unsupportedEncryption }
        var length = body.count
        let der = try SecretBytes(count: body.count) { bytes in
            body.withBytes { bytes.copyMemory(from: $0) }
            let result = SecretBytes(joining: passphrase, [UInt8(0)]).withBytes {
                PEM_do_header(&cipher, bytes.start, &length, nil, UnsafeMutableRawPointer(mutating: $0.start))
            }
            guard result == 1 else { throw Self.decryptionFailure() }
        }
        try self.init(decrypted: der.slice(0..<length))
    }

    /// From a curve's big-endian scalar, or from Ed25519's seed.
    package init(secret: SecretBytes, kind: PublicHalf.Kind) throws {
        guard !kind.isRSA, secret.count <= kind.size else { throw KeyDecodingError.malformed }
        // In both forms the secret comes last, so the encoding is made around zeros and the secret is put in after.
        let zeros = DER.octets(Array(repeating: 0, count: kind.size))
        let curve: ObjectID = kind == .p256 ? [1, 2, 840, 10_045, 3, 1, 7] : [1, 3, 132, 0, 34]
        let algorithm = kind == .ed25519 ? [[1, 3, 101, 112]] : [[1, 2, 840, 10_045, 2, 1], curve]
        let blank = DER.sequence([
            DER.integer(0), DER.sequence(algorithm.map(DER.identifier)),
            DER.octets(kind == .ed25519 ? zeros : DER.sequence([DER.integer(1), zeros])),
        ])
        try self.init(der: SecretBytes(joining: Array(blank.dropLast(secret.count)), secret))
    }

    /// From RSA's big-endian numbers, under their names in RFC 8017.
    package init(n: SecretBytes, e: SecretBytes, d: SecretBytes, p: SecretBytes, q: SecretBytes, qInv: SecretBytes)
        throws
    {
        defer { ERR_clear_error() }
        func number(_ bytes: SecretBytes) throws -> Handle {
            let made = try Handle(BN_secure_new(), free: BN_clear_free)
            BN_set_flags(made.pointer, BN_FLG_CONSTTIME)
            try check(bytes.withBytes { BN_bin2bn($0.start, Int32(clamping: $0.count), made.pointer) } == nil ? 0 : 1)
            return made
        }
        func exponent(for prime: SecretBytes) throws -> Handle {
            let whole = try number(d)
            let order = try number(prime)
            let result = try number(d)
            let scratch = try Handle(BN_CTX_secure_new(), free: BN_CTX_free)
            defer { withExtendedLifetime((whole, order, scratch)) {} }
            guard BN_sub_word(order.pointer, 1) == 1,
                BN_div(nil, result.pointer, whole.pointer, order.pointer, scratch.pointer) == 1
            else { throw KeyDecodingError.malformed }
            return result
        }
        let numbers: [(name: StaticString, value: Handle)] = try [
            ("n", number(n)), ("e", number(e)), ("d", number(d)), ("rsa-factor1", number(p)),
            ("rsa-factor2", number(q)), ("rsa-exponent1", exponent(for: p)), ("rsa-exponent2", exponent(for: q)),
            ("rsa-coefficient1", number(qInv)),
        ]
        try self.init(decoded: Handle(numbers: numbers, as: "RSA", selecting: SHIM_EVP_PKEY_KEYPAIR))
    }

    private init(decoded key: Handle) throws {
        guard let pair = try KeyPair(key) else { throw KeyDecodingError.unsupportedKey(key.use(Self.name)) }
        guard (try? key.number("rsa-factor3")) == nil else {
            throw KeyDecodingError.unsupportedKey("RSA with more than two primes")
        }
        self = pair
    }

    private static func name(of key: OpaquePointer) -> String {
        let type = EVP_PKEY_get0_type_name(key).map { String(cString: $0) } ?? "unknown"
        if type == "RSA" {
            let bits = EVP_PKEY_get_bits(key)
            return [2048, 3072, 4096].contains(bits)
                ? "RSA with a public exponent of more than 32 bits" : "\(bits)-bit RSA"
        }
        var curve = [CChar](repeating: 0, count: 64)
        guard type == "EC", EVP_PKEY_get_group_name(key, &curve, curve.count, nil) == 1 else { return type }
        return "EC on the curve "
            + String(decoding: curve.prefix { $0 != 0 }.map(UInt8.init(bitPattern:)), as: UTF8.self)
    }

    private static func decryptionFailure() -> KeyDecodingError {
        let reason = ERR_reason_error_string(ERR_peek_error()).map { String(cString: $0) } ?? ""
        return reason.hasPrefix("unsupported") || reason.hasPrefix("unknown")
            ? .unsupportedEncryption : .wrongPassphrase
    }
}
