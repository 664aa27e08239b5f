import KeystoreCryptography
import KeystorePEM
import KeystorePOSIX
import SecretMemory

/// Reads the one private key in a PEM, DER or OpenSSH file.
package enum KeyFile {
    /// `passphrase` is called only if the key is encrypted. Throws `KeyFileError` or `KeyDecodingError`.
    package static func read(_ file: SecretBytes, passphrase: () throws -> SecretBytes) throws -> KeyPair {
        let pair = try decode(file, passphrase: passphrase)
        guard (try? pair.checkSoundness()) != nil else { throw KeyFileError.unsound }
        return pair
    }

    private static func decode(_ file: SecretBytes, passphrase: () throws -> SecretBytes) throws -> KeyPair {
        let blocks = PEMBlock.all(in: file)
        if blocks.isEmpty {
            let der = PEM.der(ofBare: file)
            if let other = KeyFileContent(bare: der) { throw KeyFileError.noUsableKey(other) }
            return try decode(der: der, passphrase: passphrase)
        }
        let keys = blocks.filter { $0.kind == .privateKey }
        guard let block = keys.first else { throw KeyFileError.noUsableKey(KeyFileContent(blocks)) }
        guard keys.allSatisfy({ $0.body == block.body }) else { throw KeyFileError.severalKeys }
        do {
            guard let body = block.body else { throw KeyDecodingError.malformed }
            if block.label == "OPENSSHPRIVATEKEY" { return try OpenSSHKey.read(body, passphrase: passphrase) }
            guard let dekInfo = block.dekInfo else { return try decode(der: body, passphrase: passphrase) }
            return try KeyPair(encrypted: body, dekInfo: dekInfo, passphrase: passphrase())
        } catch KeyDecodingError.malformed {
            throw KeyFileContent(unread: block).map(KeyFileError.noUsableKey) ?? KeyDecodingError.malformed
        }
    }

    private static func decode(der: SecretBytes, passphrase: () throws -> SecretBytes) throws -> KeyPair {
        guard let sealed = try EncryptedPKCS8(der) else { return try KeyPair(der: der) }
        // Scripts encrypt under the empty passphrase, which nobody can give.
        if sealed.isCheap {
            do {
                return try KeyPair(decrypted: sealed.decrypt(with: SecretBytes(copying: [])))
            } catch KeyDecodingError.wrongPassphrase {}
        }
        return try KeyPair(decrypted: sealed.decrypt(with: passphrase()))
    }
}
