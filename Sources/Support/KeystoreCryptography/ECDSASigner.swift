import KeystorePOSIX

/// Signs many digests with one key, on any number of threads.
///
/// OpenSSL takes a fifth as long to ready a context as to sign with it, so a few are kept. Each signature draws its own nonce.
package final class ECDSASigner: Sendable {
    private static let kept: Int = 8

    package let key: PrivateKey
    private let ready: Guarded<[Handle]> = Guarded([])

    package init(_ key: PrivateKey) { self.key = key }

    /// In DER.
    package func sign(digest: [UInt8]) throws(CryptographyError) -> [UInt8] {
        let context: Handle
        if let spare = ready.withLock({ $0.popLast() }) {
            context = spare
        } else {
            context = try key.signingContext()
        }
        let signature = try key.sign(digest: digest, in: context)
        ready.withLock { if $0.count < Self.kept { $0.append(context) } }
        return signature
    }
}
