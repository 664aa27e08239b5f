import KeystoreClient
import KeystorePOSIX
import KeystoreText
import OfflineVault

struct ClientSigning: Work {
    let point: [UInt8]?
    let keystore: Keystore
    let alias: String

    init(socket: String, alias: String) throws {
        (keystore, self.alias) = (try Keystore.connect(socket: socket), alias)
        point = try keystore.key(alias).publicKey?.suffix(65)
    }

    func perform(_ input: [UInt8]) throws -> [UInt8] { try keystore.sign(digest: input, with: alias) }
}

/// Tasks that share one client.
struct TaskSigning: Load {
    let client: ClientSigning

    var point: [UInt8]? { client.point }

    func run(until end: Duration) throws -> [Tally] {
        try gather(Limits.callsUnderWay) { [client] finish in
            Task {
                do {
                    var tally = Tally()
                    repeat {
                        let input = tally.newInput()
                        let signature = try await client.keystore.sign(digest: input, with: client.alias)
                        tally.note(signature, for: input, since: tally.latest)
                    } while tally.latest < end
                    finish(.success(tally))
                } catch {
                    finish(.failure(error))
                }
            }
        }
    }
}

/// A thousand digests in each call.
struct BatchSigning: Load {
    let client: ClientSigning

    var point: [UInt8]? { client.point }

    func run(until end: Duration) throws -> [Tally] {
        var tally = Tally()
        repeat {
            let (inputs, began) = ((0..<1000).map { _ in tally.newInput() }, tally.latest)
            for (input, signature) in zip(inputs, try client.keystore.sign(digests: inputs, with: client.alias)) {
                tally.note(signature, for: input, since: began)
            }
        } while tally.latest < end
        return [tally]
    }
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
