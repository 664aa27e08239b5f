import CPKCS11
import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// RSA-OAEP with one key size and hash, from `C_EncryptInit` or `C_DecryptInit` on.
struct Encryption {
    let hash: HashFunction
    /// Of every ciphertext.
    let size: Int

    init(_ request: CK_MECHANISM, with kind: PublicHalf.Kind) throws {
        _ = try Mechanism(request, to: .decrypt, with: kind)
        let asked = try request.parameter(as: CK_RSA_PKCS_OAEP_PARAMS.self)
        // There is no label. Programs that give none also leave its source at 0.
        try require(asked.source <= CKZ_DATA_SPECIFIED && asked.ulSourceDataLen == 0, else: CKR_MECHANISM_PARAM_INVALID)
        hash = try HashFunction(mechanism: asked.hashAlg, mask: asked.mgf)
        size = kind.size
    }

    var longestPlaintext: Int { size - 2 * hash.size - 2 }

    /// It is done in the host's process.
    func encrypt(_ plaintext: UnsafeRawBufferPointer, to key: PublicHalf) throws -> [UInt8] {
        try require(plaintext.count <= longestPlaintext, else: CKR_DATA_LEN_RANGE)
        return try key.encrypt(SecretBytes(copying: plaintext), label: [], hash: hash)
    }
}

/// One decryption by the daemon.
final class Decryption {
    let scheme: Encryption
    let use: KeyUse
    /// Kept while the host finds a larger buffer, so that the key is used, and the user asked, only once.
    private var opened: (ciphertext: [UInt8], plaintext: SecretBytes)?

    init(_ scheme: Encryption, _ use: KeyUse) {
        self.scheme = scheme
        self.use = use
    }

    func open(_ ciphertext: UnsafeRawBufferPointer, on token: Token) throws -> SecretBytes {
        try require(ciphertext.count == scheme.size, else: CKR_ENCRYPTED_DATA_LEN_RANGE)
        let ciphertext = Array(ciphertext)
        if let opened, opened.ciphertext == ciphertext { return opened.plaintext }
        let plaintext = try token.decrypt(ciphertext, hash: scheme.hash, use)
        opened = (ciphertext, plaintext)
        return plaintext
    }
}
