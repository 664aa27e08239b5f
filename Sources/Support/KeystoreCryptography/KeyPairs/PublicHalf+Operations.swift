internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

extension PublicHalf {
    /// Reads a SubjectPublicKeyInfo, and gives a compressed point or spelt-out curve parameters their usual form. Those
    /// go through OpenSSL, so evidence from strangers is not read this way.
    package init?(inAnyForm der: [UInt8]) {
        let plain = PublicHalf(der: der)
        let isUnusual =
            plain?.kind == nil && (try? ASN1(der).children().first?.children().first?.identifier()) == Self.ecID
        guard let key = (isUnusual ? try? KeyPair.publicHalf(of: Handle(publicKeyInfo: der)) : nil) ?? plain else {
            return nil
        }
        self = key
    }

    /// An ECDSA signature is DER.
    package func isValid(signature: [UInt8], for signable: Signable) throws(CryptographyError) -> Bool {
        let key = try imported()
        defer { ERR_clear_error() }
        switch signable {
        case .digest(let digest, let hash, let padding):
            return try key.makeOperation().use { context throws(CryptographyError) in
                try check(EVP_PKEY_verify_init(context))
                if isRSA { try padding.choose(with: hash, in: context) }
                return EVP_PKEY_verify(context, signature, signature.count, digest, digest.count) == 1
            }
        case .message(let message):
            return try Handle(EVP_MD_CTX_new(), free: EVP_MD_CTX_free).use { context throws(CryptographyError) in
                try check(key.use { EVP_DigestVerifyInit(context, nil, nil, nil, $0) })
                return message.withBytes { EVP_DigestVerify(context, signature, signature.count, $0.start, $0.count) }
                    == 1
            }
        }
    }

    /// Checks a DER ECDSA signature or a PKCS#1 v1.5 one. With a key that is not valid, none is.
    package func isValid(signature: [UInt8], for message: [UInt8], hash: HashFunction) -> Bool {
        if case .edwards = numbers { return false }
        return (try? isValid(signature: signature, for: .digest(hash.hash(message), hash, .pkcs1))) == true
    }

    /// RSAES-OAEP, with `hash` for the mask too.
    package func encrypt(_ secret: SecretBytes, label: [UInt8], hash: HashFunction) throws(CryptographyError) -> [UInt8]
    {
        try imported().makeOperation().use { context throws(CryptographyError) in
            try check(EVP_PKEY_encrypt_init(context), else: .invalidKey)
            try OAEP.choose(with: hash, in: context)
            if !label.isEmpty { try check(shim_EVP_PKEY_CTX_set_rsa_oaep_label(context, label, label.count)) }
            var length: Int = Self.maxModulusSize
            var output = [UInt8](repeating: 0, count: length)
            try check(
                secret.withBytes { EVP_PKEY_encrypt(context, &output, &length, $0.start, $0.count) }, else: .invalidKey)
            return Array(output[..<length])
        }
    }

    /// ECDH with a key that is made for this once: its uncompressed point, and the shared x coordinate.
    package func agreeEphemerally() throws(CryptographyError) -> (point: [UInt8], secret: SecretBytes) {
        guard case .ec(let bits, _) = numbers else { throw .invalidKey }
        let peer = try imported()
        let ephemeral = try peer.makeOperation().generateKey()
        return try (ephemeral.encodedPoint(), ephemeral.agree(with: peer, size: (bits + 7) / 8))
    }

    /// Bounds the work that a stranger's key can cause.
    private static let maxModulusSize: Int = 1024

    private func imported() throws(CryptographyError) -> Handle {
        if case .rsa(let modulus, let exponent) = numbers, modulus.count > Self.maxModulusSize || exponent.count > 8 {
            throw .invalidKey
        }
        return try Handle(publicKeyInfo: der)
    }
}
