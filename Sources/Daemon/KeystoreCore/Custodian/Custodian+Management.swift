import Cryptography
import KeystoreAPI
import POSIX

/// Making, describing and removing keys.
extension Custodian {
    package func create(_ order: KeyOrder, for request: Request) throws -> Key {
        try Gate.checkManagement(by: request.caller, of: request.owner)
        guard request.pin == nil else {
            throw KeystoreError.invalidParameter(parameter: "pin", reason: "needs policy.pinAttempts")
        }
        let name: KeyName = KeyName(owner: request.owner, alias: order.alias)
        let (level, engine): (SecurityLevel, any Engine) = try engine(for: order.algorithm, at: order.securityLevel)
        // Checked before the engine works and again after, since the store is not locked in between.
        try store.read(for: request.owner) { try $0.checkRoom(for: name, maxKeys: maxKeys) }
        // A software key would not touch the TPM, and so could be acknowledged under a device key that is already lost.
        if level == .software, let chip, chip.probe() != nil, let loss = chip.loss {
            throw KeystoreError.backendUnavailable(reason: loss)
        }
        let material: KeyMaterial = try engine.generate(
            KeyKind(algorithm: order.algorithm, purpose: order.purpose), request.turn)
        let id: String = try (material.publicKey.map(HashFunction.sha256.hash) ?? Random.bytes(32)).hex
        let facts: KeyFacts = KeyFacts(
            id: id, algorithm: order.algorithm, purpose: order.purpose, securityLevel: level,
            publicKey: material.publicKey, policy: order.policy, origin: .generated, created: Clocks.wall)
        let record: KeyRecord = KeyRecord(
            name: name, facts: facts, secret: try store.deviceKey.wrap(material.secret, as: "key/\(id)"))
        try store.write(for: request.owner) { tables in
            try tables.checkRoom(for: name, maxKeys: maxKeys)
            try tables.insert(record)
        }
        return record.description
    }

    package func key(_ alias: Alias, for request: Request) throws -> Key {
        try Gate.checkManagement(by: request.caller, of: request.owner)
        return try store.record(KeyName(owner: request.owner, alias: alias)).description
    }

    package func list(after: String, limit: Int, for request: Request) throws -> KeyPage {
        try Gate.checkManagement(by: request.caller, of: request.owner)
        let rows: [KeyRow] = try store.read(for: request.owner) {
            try $0.keyRows(of: request.owner, after: after, limit: limit + 1)
        }
        return KeyPage(
            keys: try rows.prefix(limit).map { try $0.verified(by: store.deviceKey)?.description ?? $0.asDamaged },
            next: rows.count > limit ? rows[limit - 1].alias : nil)
    }

    package func delete(_ alias: Alias, for request: Request) throws {
        try Gate.checkManagement(by: request.caller, of: request.owner)
        try store.write(for: request.owner) { try $0.delete(KeyName(owner: request.owner, alias: alias)) }
    }

    package func purge(_ owner: Owner, for request: Request) throws {
        try Gate.checkRoot(request.caller, to: "purge an owner")
        try store.write(for: request.owner) { try $0.deleteKeys(of: owner) }
    }
}
