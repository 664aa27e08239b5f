internal import CKeystoreOpenSSL
import SecretMemory

/// What a key pair signs.
package enum Signable: Sendable {
    /// For ECDSA, which needs only the digest, and for RSA.
    case digest([UInt8], HashFunction, RSAPadding)
    /// For Ed25519, which hashes it together with the key.
    case message(SecretBytes)
}

/// The two ways of RFC 8017 to turn a digest into the number that an RSA key signs.
package enum RSAPadding: Equatable, Sendable, CustomStringConvertible {
    case pkcs1
    /// With the digest's own hash for the mask, and by default a salt as long as the digest.
    case pss(saltLength: Int? = nil)

    package var description: String { self == .pkcs1 ? "pkcs1" : "pss" }

    /// The number, for hardware that does only the RSA operation.
    package func block(for digest: [UInt8], _ hash: HashFunction, modulus: [UInt8]) throws(CryptographyError) -> [UInt8]
    {
        guard digest.count == hash.size else { throw .library("a digest has the wrong length") }
        var block = [UInt8](repeating: 0, count: modulus.count)
        let size = Int32(clamping: modulus.count)
        switch self {
        case .pkcs1:
            let info = hash.digestInfo(digest)
            try check(shim_pad_pkcs1(&block, size, info, Int32(info.count)))
        case .pss(let salt):
            try check(shim_pad_pss(&block, modulus, size, digest, hash.algorithm(), Int32(clamping: salt ?? hash.size)))
        }
        return block
    }

    func choose(with hash: HashFunction, in context: OpaquePointer) throws(CryptographyError) {
        try check(EVP_PKEY_CTX_set_rsa_padding(context, self == .pkcs1 ? RSA_PKCS1_PADDING : RSA_PKCS1_PSS_PADDING))
        try check(EVP_PKEY_CTX_set_signature_md(context, hash.algorithm()))
        if case .pss(let salt) = self {
            try check(EVP_PKEY_CTX_set_rsa_pss_saltlen(context, Int32(clamping: salt ?? hash.size)))
        }
    }
}

extension HashFunction {
    /// The DigestInfo of PKCS#1, which names the hash in front of its digest.
    package func digestInfo(_ digest: [UInt8]) -> [UInt8] {
        let id: ObjectID =
            switch self {
            case .sha1: [1, 3, 14, 3, 2, 26]
            case .sha256: [2, 16, 840, 1, 101, 3, 4, 2, 1]
            case .sha384: [2, 16, 840, 1, 101, 3, 4, 2, 2]
            case .sha512: [2, 16, 840, 1, 101, 3, 4, 2, 3]
            }
        return DER.sequence([DER.sequence([DER.identifier(id), DER.null]), DER.octets(digest)])
    }
}
