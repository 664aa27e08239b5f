internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

/// Someone else's public key: RSA, or a point on a NIST curve. OpenSSL checks it when it is used.
package enum SubjectKey: Hashable, Sendable, CustomStringConvertible {
    /// Both numbers are big-endian, without leading zeros.
    case rsa(modulus: [UInt8], exponent: [UInt8])
    /// `point` is uncompressed.
    case ec(bits: Int, point: [UInt8])

    private static let rsaID: ObjectID = [1, 2, 840, 113_549, 1, 1, 1]
    /// What the certificates of older TPMs call an RSA key.
    private static let oaepID: ObjectID = [1, 2, 840, 113_549, 1, 1, 7]
    private static let ecID: ObjectID = [1, 2, 840, 10_045, 2, 1]
    private static let curves: [Int: ObjectID] = [
        224: [1, 3, 132, 0, 33], 256: [1, 2, 840, 10_045, 3, 1, 7], 384: [1, 3, 132, 0, 34], 521: [1, 3, 132, 0, 35],
    ]

    /// Reads a SubjectPublicKeyInfo. Nil for another kind of key.
    package init?(_ info: ASN1) throws(MalformedASN1) {
        let parts: [ASN1] = try info.children(atLeast: 2)
        let algorithm: [ASN1] = try parts[0].children(atLeast: 1)
        switch try algorithm[0].identifier() {
        case Self.rsaID, Self.oaepID:
            let numbers: [ASN1] = try ASN1(parts[1].bits()).children(atLeast: 2)
            self = try .rsa(modulus: numbers[0].magnitude(), exponent: numbers[1].magnitude())
        case Self.ecID:
            let named: ObjectID? = try? algorithm.last?.identifier()
            guard let bits = Self.curves.first(where: { $0.value == named })?.key else { return nil }
            self = .ec(bits: bits, point: try parts[1].bits())
        default: return nil
        }
    }

    /// The SubjectPublicKeyInfo.
    package var der: [UInt8] {
        switch self {
        case .rsa(let modulus, let exponent):
            let numbers: [UInt8] = DER.sequence([DER.integer(magnitude: modulus), DER.integer(magnitude: exponent)])
            return DER.sequence([DER.sequence([DER.identifier(Self.rsaID), DER.null]), DER.bits(numbers)])
        case .ec(let bits, let point):
            let curve: [UInt8] = Self.curves[bits].map(DER.identifier) ?? DER.null
            return DER.sequence([DER.sequence([DER.identifier(Self.ecID), curve]), DER.bits(point)])
        }
    }

    package var isRSA: Bool {
        if case .rsa = self { true } else { false }
    }

    package var description: String {
        switch self {
        case .rsa(let modulus, _): "RSA-\(modulus.count * 8 - (modulus.first?.leadingZeroBitCount ?? 0))"
        case .ec(let bits, _): "P-\(bits)"
        }
    }

    /// Checks a DER ECDSA signature or a PKCS#1 v1.5 one. With a key that is not valid, none is.
    package func isValid(signature: [UInt8], for message: [UInt8], hash: HashFunction) -> Bool {
        defer { ERR_clear_error() }
        guard let operation = try? imported().makeOperation(), let digest = try? hash.hash(message),
            let algorithm = try? hash.algorithm()
        else { return false }
        return operation.use { context in
            EVP_PKEY_verify_init(context) == 1 && EVP_PKEY_CTX_set_signature_md(context, algorithm) == 1
                && EVP_PKEY_verify(context, signature, signature.count, digest, digest.count) == 1
        }
    }

    /// RSAES-OAEP, with `hash` for the mask too.
    package func encrypt(_ secret: SecretBytes, label: [UInt8], hash: HashFunction) throws(CryptographyError) -> [UInt8]
    {
        let algorithm: OpaquePointer = try hash.algorithm()
        return try imported().makeOperation().use { context throws(CryptographyError) in
            try check(EVP_PKEY_encrypt_init(context), else: .invalidKey)
            try check(EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_OAEP_PADDING))
            try check(EVP_PKEY_CTX_set_rsa_oaep_md(context, algorithm))
            try check(EVP_PKEY_CTX_set_rsa_mgf1_md(context, algorithm))
            try check(shim_EVP_PKEY_CTX_set_rsa_oaep_label(context, label, label.count))
            var length: Int = Self.maxModulusSize
            var output: [UInt8] = Array(repeating: 0, count: length)
            try check(
                secret.withBytes { EVP_PKEY_encrypt(context, &output, &length, $0.start, $0.count) }, else: .invalidKey)
            return Array(output[..<length])
        }
    }

    /// ECDH with a key that is made for this once: its uncompressed point, and the shared x coordinate.
    package func agreeEphemerally() throws(CryptographyError) -> (point: [UInt8], secret: SecretBytes) {
        guard case .ec(let bits, _) = self else { throw .invalidKey }
        let peer: Handle = try imported()
        var made: OpaquePointer?
        try peer.makeOperation().use { context throws(CryptographyError) in
            try check(EVP_PKEY_keygen_init(context))
            try check(EVP_PKEY_generate(context, &made))
        }
        let ephemeral: Handle = try Handle(made, free: EVP_PKEY_free)
        return try (ephemeral.encodedPoint(), ephemeral.agree(with: peer, size: (bits + 7) / 8))
    }

    /// Bounds the work that a stranger's key can cause.
    private static let maxModulusSize: Int = 1024

    private func imported() throws(CryptographyError) -> Handle {
        if case .rsa(let modulus, let exponent) = self, modulus.count > Self.maxModulusSize || exponent.count > 8 {
            throw .invalidKey
        }
        return try Handle(publicKeyInfo: der)
    }
}
