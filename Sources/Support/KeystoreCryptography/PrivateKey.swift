internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

/// A private key in OpenSSL's hands, which wipes it when it is released. Threads may share it.
package struct PrivateKey: Sendable {
    package let publicKey: PublicKey

    package init(generatingOn curve: Curve) throws(CryptographyError) {
        let key = try Handle(contextFor: curve.keyType).generateKey { context in
            curve.groupName.map { EVP_PKEY_CTX_set_group_name(context, $0) } ?? 1
        }
        publicKey = try PublicKey(curve: curve, key: key)
    }

    /// Restores a key from what `scalar()` and its public key gave. That the two belong together is not checked.
    package init(scalar: SecretBytes, publicKey: PublicKey) throws(CryptographyError) {
        let curve = publicKey.curve
        self.publicKey = try PublicKey(curve: curve, key: curve.importKey(point: publicKey.point, scalar: scalar))
    }

    /// The same for a P-256 key from a file, where the two may not belong together.
    package init(checking scalar: SecretBytes, against publicKey: PublicKey) throws(CryptographyError) {
        try self.init(scalar: scalar, publicKey: publicKey)
        let probe = [UInt8](repeating: 1, count: 32)
        guard try publicKey.isValid(signature: sign(digest: probe), forDigest: probe) else { throw .invalidKey }
    }

    /// Any 32 bytes are an X25519 key.
    package init(x25519 scalar: SecretBytes) throws(CryptographyError) {
        publicKey = try PublicKey(curve: .x25519, key: Curve.x25519.importKey(point: nil, scalar: scalar))
    }

    /// The private scalar of a P-256 key, big-endian.
    package func scalar() throws(CryptographyError) -> SecretBytes {
        try publicKey.key.number(OSSL_PKEY_PARAM_PRIV_KEY, size: publicKey.curve.size)
    }

    /// A DER ECDSA signature.
    package func sign(digest: [UInt8]) throws(CryptographyError) -> [UInt8] {
        try sign(digest: digest, in: signingContext())
    }

    func signingContext() throws(CryptographyError) -> Handle {
        let context = try publicKey.key.makeOperation()
        try check(context.use(EVP_PKEY_sign_init))
        return context
    }

    func sign(digest: [UInt8], in context: Handle) throws(CryptographyError) -> [UInt8] {
        var length = 2 * publicKey.curve.size + 16
        var signature = [UInt8](repeating: 0, count: length)
        try check(context.use { EVP_PKEY_sign($0, &signature, &length, digest, digest.count) })
        signature.removeLast(signature.count - length)
        return signature
    }

    /// Diffie-Hellman: the x coordinate of the shared point.
    package func agree(with peer: PublicKey) throws(CryptographyError) -> SecretBytes {
        try publicKey.key.agree(with: peer.key, size: publicKey.curve.size)
    }
}

extension Handle {
    func agree(with peer: Handle, size: Int, configure: (OpaquePointer) -> Int32 = { _ in 1 }) throws(CryptographyError)
        -> SecretBytes
    {
        try makeOperation().use { context throws(CryptographyError) in
            try check(EVP_PKEY_derive_init(context))
            try check(configure(context))
            try check(peer.use { EVP_PKEY_derive_set_peer(context, $0) }, else: .invalidKey)
            return try SecretBytes(count: size) { secret throws(CryptographyError) in
                var length = secret.count
                try check(EVP_PKEY_derive(context, secret.start, &length), else: .invalidKey)
            }
        }
    }
}
