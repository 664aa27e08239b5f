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
            if let other = content(ofBare: file) { throw KeyFileError.noPrivateKey(other) }
            return try decode(der: file, passphrase: passphrase)
        }
        let keys = blocks.filter { $0.kind == .privateKey }
        guard let block = keys.first else { throw KeyFileError.noPrivateKey(content(of: blocks)) }
        guard keys.count == 1 else { throw KeyFileError.severalKeys }
        guard let body = block.body else { throw KeyDecodingError.malformed }
        if block.label == "OPENSSHPRIVATEKEY" { return try OpenSSHKey.read(body, passphrase: passphrase) }
        guard let dekInfo = block.dekInfo else { return try decode(der: body, passphrase: passphrase) }
        return try KeyPair(encrypted: body, dekInfo: dekInfo, passphrase: passphrase())
    }

    private static func decode(der: SecretBytes, passphrase: () throws -> SecretBytes) throws -> KeyPair {
        try KeyPair.isEncryptedPKCS8(der) ? KeyPair(encryptedPKCS8: der, passphrase: passphrase()) : KeyPair(der: der)
    }

    private static func content(of blocks: [PEMBlock]) -> KeyFileError.Content {
        let kinds = blocks.map(\.kind)
        if kinds.contains(.certificate) { return .certificate }
        return kinds.contains(.publicKey) ? .publicKey : kinds.contains(.request) ? .request : .unknown
    }

    /// What a file without PEM blocks holds. Nil for DER that may be a private key.
    private static func content(ofBare file: SecretBytes) -> KeyFileError.Content? {
        file.withBytes { bytes in
            func mentions(_ text: String) -> Bool { bytes.indices.contains { bytes[$0...].starts(with: text.utf8) } }
            guard bytes.count > 2, bytes[0] == 0x30 else {
                if mentions("PuTTY-User-Key-File") { return .putty }
                // How every line of authorized_keys goes on after its type.
                return mentions(" AAAA") ? .publicKey : .unknown
            }
            let outer = DEROutline(ofValueAt: 0, in: bytes)
            switch outer.tags {
            case [0x30, 0x03], [0x02, 0x02]: return outer.isWhole ? .publicKey : nil
            case [0x30, 0x30, 0x03]:
                return DEROutline(ofValueAt: outer.start, in: bytes).tags.count > 4 ? .certificate : .request
            case [0x02, 0x30], [0x02, 0x30, 0x30]: return outer.isWhole ? .pkcs12 : nil
            default: return nil
            }
        }
    }
}

/// The tags inside a DER value. Unlike `ASN1`, it copies no content, which here may be a key.
private struct DEROutline {
    let start: Int
    private(set) var tags: [UInt8] = []
    let isWhole: Bool

    init(ofValueAt offset: Int, in bytes: UnsafeRawBufferPointer) {
        func content(at offset: Int) -> Range<Int> {
            let first = Int(bytes.dropFirst(offset + 1).first ?? 0)
            let digits = first < 0x80 ? 0 : min(first - 0x80, 4)
            let length = bytes.dropFirst(offset + 2).prefix(digits).reduce(0) { $0 << 8 | Int($1) }
            return offset + 2 + digits..<offset + 2 + digits + (first < 0x80 ? first : length)
        }
        let whole = content(at: offset)
        start = whole.lowerBound
        isWhole = whole.upperBound <= bytes.count
        var next = start
        while next < min(whole.upperBound, bytes.count) {
            tags.append(bytes[next])
            next = content(at: next).upperBound
        }
    }
}
