internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

/// A cipher that another program's file names. Nothing is authenticated: the caller must check what comes out.
package struct ForeignCipher {
    /// The legacy provider finds PBES1's hashes only if the default one was loaded by name. Both stay for good, since
    /// unloading the default one takes its algorithms from the whole process.
    private static let providers: [Handle] = ["default", "legacy"].compactMap { (name: String) in
        try? Handle(OSSL_PROVIDER_try_load(nil, name, 1)) { _ in }
    }

    private let cipher: Handle

    /// `name` is OpenSSL's.
    package init(named name: String) throws(CryptographyError) {
        cipher = try Handle(EVP_CIPHER_fetch(nil, name, nil), free: EVP_CIPHER_free)
    }

    /// Old key files are under DES, RC2 and the like, which OpenSSL has only in its legacy provider.
    static func allowRetired() { _ = providers }

    package var keySize: Int { Int(cipher.use(EVP_CIPHER_get_key_length)) }
    package var ivSize: Int { Int(cipher.use(EVP_CIPHER_get_iv_length)) }

    /// Takes whole blocks, and removes no padding.
    package func decrypt(_ input: SecretBytes, key: SecretBytes, iv: SecretBytes) throws -> SecretBytes {
        try cipher.use { try runCipher($0, on: input, key: key, iv: iv, encrypting: false) }
    }
}
