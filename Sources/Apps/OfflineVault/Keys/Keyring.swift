import KeystoreCryptography
import KeystorePOSIX
import KeystoreText

/// A part of a vault that has a subkey of its own.
enum Shelf: String, CaseIterable, Sendable {
    case general, credentials

    init(of name: String) { self = name.utf8.starts(with: Entry.credentialPrefix.utf8) ? .credentials : .general }
}

/// What an unlocked vault keeps of its data key: the subkeys of some shelves, and not the key itself.
struct Keyring: Sendable {
    let keyID: String
    private let account: String
    private let ciphers: [Shelf: Cipher]

    init(dataKey: SecretBytes, _ header: Header, for shelves: [Shelf] = Shelf.allCases) throws {
        keyID = header.keyID
        account = header.account
        ciphers = try shelves.reduce(into: [:]) {
            $0[$1] = try Cipher(from: dataKey, label: $1.rawValue, keyID: header.keyID, account: header.account)
        }
    }

    var shelves: [Shelf] { Shelf.allCases.filter { ciphers[$0] != nil } }

    func cipher(of shelf: Shelf) throws(VaultError) -> Cipher {
        guard let cipher = ciphers[shelf] else { throw .locked }
        return cipher
    }

    /// An object's key has the object's id, so that a document's outlasts a change of the data key.
    func cipher(of object: Object) throws -> Cipher {
        try Cipher(from: object.key, label: "fields", keyID: object.id.hex, account: account)
    }
}

/// Encrypts under one key, and binds each ciphertext to its place.
struct Cipher: Sendable {
    private let encryption: SecretBytes
    private let naming: SecretBytes
    private let keyID: String
    private let account: String

    fileprivate init(from key: SecretBytes, label: String, keyID: String, account: String) throws {
        encryption = try HKDF.derive(from: key, label: "keystored/vault/v1/\(label)/encryption")
        naming = try HKDF.derive(from: key, label: "keystored/vault/v1/\(label)/lookup")
        self.keyID = keyID
        self.account = account
    }

    /// Each part follows its length, so that none can run into the next.
    static func associatedData(
        keyID: String, account: String, object: [UInt8] = [], field: [UInt8] = [], purpose: String
    ) -> [UInt8] {
        let head = ["keystored/vault/v1", "AES-256-GCM", keyID, account].map { Array($0.utf8) }
        return (head + [object, field, Array(purpose.utf8)]).flatMap { UInt32(clamping: $0.count).bigEndianBytes + $0 }
    }

    /// Finds the row of a name in one spelling, and tells nothing of the name.
    func lookup(_ name: String) throws -> [UInt8] {
        try HMAC.authenticate(Array(name.utf8), key: naming).disclosed
    }

    func seal(_ plaintext: SecretBytes, _ object: [UInt8], _ field: [UInt8], _ purpose: String) throws -> [UInt8] {
        try AESGCM.wrap(plaintext, key: encryption, associatedData: place(object, field, purpose))
    }

    func open(_ sealed: [UInt8]?, _ object: [UInt8], _ field: [UInt8], _ purpose: String) throws -> SecretBytes {
        try AESGCM.unwrap(sealed ?? [], key: encryption, associatedData: place(object, field, purpose))
    }

    private func place(_ object: [UInt8], _ field: [UInt8], _ purpose: String) -> [UInt8] {
        Self.associatedData(keyID: keyID, account: account, object: object, field: field, purpose: purpose)
    }
}
