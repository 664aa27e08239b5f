internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

/// A private key of any kind that a keystore holds, in OpenSSL's hands. Threads may share it.
package struct KeyPair: Sendable {
    package let publicHalf: PublicHalf
    package let kind: PublicHalf.Kind
    private let key: Handle

    package init(generating kind: PublicHalf.Kind) throws(CryptographyError) {
        let type = kind.isRSA ? "RSA" : kind == .ed25519 ? "ED25519" : "EC"
        let key = try Handle(contextFor: type).generateKey { context in
            if kind.isRSA { return EVP_PKEY_CTX_set_rsa_keygen_bits(context, Int32(kind.size * 8)) }
            return type == "EC" ? EVP_PKEY_CTX_set_group_name(context, "P-\(kind.size * 8)") : 1
        }
        guard let pair = try KeyPair(key) else { throw .invalidKey }
        self = pair
    }

    /// Reads PKCS#8 in DER. Nil for a key of another kind. One from outside needs `checkSoundness` before any use.
    package init?(pkcs8: SecretBytes) throws(CryptographyError) {
        guard let info = PrivateKeyInfo(pkcs8), !DEROutline(pkcs8).hasRest else { throw .invalidKey }
        guard info.foreignAlgorithm == nil else { return nil }
        let parsed = info.firstVersion.parsed { d2i_PKCS8_PRIV_KEY_INFO(nil, $0, $1) }
        let key = try Handle(parsed, free: PKCS8_PRIV_KEY_INFO_free, else: .invalidKey).use(EVP_PKCS82PKEY)
        try self.init(Handle(key, free: EVP_PKEY_free, else: .invalidKey))
        guard info.agrees(with: publicHalf) else { throw .invalidKey }
    }

    /// Nil for a key of another kind.
    init?(_ key: Handle) throws(CryptographyError) {
        guard let half = try Self.publicHalf(of: key), let kind = half.kind else { return nil }
        self.key = key
        self.kind = kind
        publicHalf = half
    }

    /// Fails unless the numbers are in range and belong together. Signing with others could give the key away.
    package func checkSoundness() throws(CryptographyError) {
        if kind.isRSA {
            // OpenSSL tests the primes first, which for oversized ones would take minutes.
            _ = try (
                key.number(Self.prime(1), size: kind.size),
                key.number(Self.prime(2), size: kind.size)
            )
            guard (try? key.number(Self.prime(3))) == nil else { throw .invalidKey }
        }
        try check(key.makeOperation().use(EVP_PKEY_check), else: .invalidKey)
    }

    package func pkcs8() throws(CryptographyError) -> SecretBytes {
        try Handle(key.use(EVP_PKEY2PKCS8), free: PKCS8_PRIV_KEY_INFO_free).use { info throws(CryptographyError) in
            let count: Int32 = i2d_PKCS8_PRIV_KEY_INFO(info, nil)
            guard count > 0 else { throw .queued() }
            return try SecretBytes(count: Int(count)) { bytes throws(CryptographyError) in
                var next: UnsafeMutablePointer<UInt8>? = bytes.start
                guard i2d_PKCS8_PRIV_KEY_INFO(info, &next) == count else { throw .queued() }
            }
        }
    }

    /// What yields the rest together with the public key: a curve's scalar, or one of RSA's primes. Big-endian.
    package func secretNumber() throws(CryptographyError) -> SecretBytes {
        try kind.isRSA
            ? key.number(Self.prime(1)) : key.number(OSSL_PKEY_PARAM_PRIV_KEY, size: kind.size)
    }

    /// An ECDSA signature is DER.
    package func sign(_ signable: Signable) throws(CryptographyError) -> [UInt8] {
        var length = Int(key.use(EVP_PKEY_get_size))
        var signature = [UInt8](repeating: 0, count: max(length, 0))
        switch signable {
        case .digest(let digest, let hash, let padding):
            try key.makeOperation().use { context throws(CryptographyError) in
                try check(EVP_PKEY_sign_init(context))
                if kind.isRSA { try padding.choose(with: hash, in: context) }
                try check(EVP_PKEY_sign(context, &signature, &length, digest, digest.count))
            }
        case .message(let message):
            guard kind == .ed25519 else { throw .invalidKey }
            try Handle(EVP_MD_CTX_new(), free: EVP_MD_CTX_free).use { context throws(CryptographyError) in
                try check(key.use { EVP_DigestSignInit(context, nil, nil, nil, $0) })
                try check(message.withBytes { EVP_DigestSign(context, &signature, &length, $0.start, $0.count) })
            }
        }
        return Array(signature[..<length])
    }

    /// RSA-OAEP without a label. Nil if the ciphertext does not open.
    package func decrypt(_ ciphertext: [UInt8], hash: HashFunction) throws(CryptographyError) -> SecretBytes? {
        defer { ERR_clear_error() }
        return try key.makeOperation().use { context throws(CryptographyError) in
            try check(EVP_PKEY_decrypt_init(context), else: .invalidKey)
            try OAEP.choose(with: hash, in: context)
            var length = kind.size
            var isOpen = false
            let plaintext = SecretBytes(count: length) {
                isOpen = EVP_PKEY_decrypt(context, $0.start, &length, ciphertext, ciphertext.count) == 1
            }
            return isOpen ? plaintext.slice(0..<length) : nil
        }
    }

    private static func prime(_ number: Int) -> String { OSSL_PKEY_PARAM_RSA_FACTOR + String(number) }

    /// Built from the numbers, so that a compressed point or spelt-out curve parameters give the usual encoding.
    static func publicHalf(of key: Handle) throws(CryptographyError) -> PublicHalf? {
        func bytes(_ name: String, size: Int? = nil) throws(CryptographyError) -> [UInt8] {
            try key.number(name, size: size).disclosed
        }
        defer { ERR_clear_error() }
        if key.use({ EVP_PKEY_is_a($0, "RSA") }) == 1 {
            return try PublicHalf(.rsa(modulus: bytes(OSSL_PKEY_PARAM_RSA_N), exponent: bytes(OSSL_PKEY_PARAM_RSA_E)))
        }
        if key.use({ EVP_PKEY_is_a($0, "ED25519") }) == 1 {
            var der: UnsafeMutablePointer<UInt8>?
            let count = key.use { i2d_PUBKEY($0, &der) }
            defer { shim_OPENSSL_free(der) }
            guard count > 0 else { throw .invalidKey }
            return PublicHalf(der: Array(UnsafeBufferPointer(start: der, count: Int(count))))
        }
        var name = [CChar](repeating: 0, count: 64)
        guard key.use({ EVP_PKEY_is_a($0, "EC") == 1 && EVP_PKEY_get_group_name($0, &name, 64, nil) == 1 }),
            let size = [NID_X9_62_prime256v1: 32, NID_secp384r1: 48][OBJ_sn2nid(name)]
        else { return nil }
        let point =
            try [4] + bytes(OSSL_PKEY_PARAM_EC_PUB_X, size: size) + bytes(OSSL_PKEY_PARAM_EC_PUB_Y, size: size)
        return PublicHalf(.ec(bits: size * 8, point: point))
    }
}
