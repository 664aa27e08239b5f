import KeystoreClient
import KeystorePOSIX
import KeystoreText
import OfflineVault

struct ClientSigning: Work {
    let point: [UInt8]?
    private let keystore: Keystore
    private let alias: String

    init(socket: String, alias: String) throws {
        (keystore, self.alias) = (try Keystore.connect(socket: socket), alias)
        point = try keystore.key(alias).publicKey?.suffix(65)
    }

    func perform(_ input: [UInt8]) throws -> [UInt8] { try keystore.sign(digest: input, with: alias) }
}

struct ClientCreation: Work {
    let point: [UInt8]? = nil
    private let keystore: Keystore

    init(socket: String) throws { keystore = try Keystore.connect(socket: socket) }

    func perform(_ input: [UInt8]) throws -> [UInt8] {
        try keystore.createKey(Array(input.suffix(16)).hex, .p256, securityLevel: .software)
        return []
    }
}

/// Adds records to a local vault, a thousand at a time.
struct VaultFilling: Work {
    let point: [UInt8]? = nil
    private let vault: UnlockedVault

    init(folder: String, keyFile: String) throws {
        vault = try Vault(folder: folder).unlock(with: .recoveryKey) {
            try SecretBytes(readingToEndOf: Descriptor(opening: keyFile), limit: 1024)
        }
    }

    func perform(_ input: [UInt8]) throws -> [UInt8] {
        let fields = ["value": SecretBytes(copying: input)]
        try vault.put(Dictionary(uniqueKeysWithValues: (0..<1000).map { ("\(input.hex)/\($0)", fields) }))
        return []
    }
}
