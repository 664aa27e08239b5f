import DBus
import KeystoreAPI

/// Collections and their aliases.
extension Provider {
    /// If the alias names a collection already, that is the answer.
    func createCollection(_ request: Request) throws -> [BusValue] {
        let alias = request.string(1)
        let change = try SecretChange(label: request.arguments[0]?["\(Names.collection).Label"]?.asLabel() ?? "")
        if !alias.isEmpty {
            if let present = try keyring.collection(at: .alias(alias)) {
                return [.path(present.path), .path(ObjectPath.none)]
            }
            try Keyring.checkCanSet(alias)
        }
        guard try isOpen(keyring.policy.accessibility) else { throw ServiceError.isLocked }
        let collection = try keyring.makeCollection(change)
        try announce("CollectionCreated", of: collection)
        if !alias.isEmpty { try keyring.setAlias(alias, to: collection.name) }
        return [.path(collection.path), .path(ObjectPath.none)]
    }

    /// Its record goes last, so that after an interruption the rest can still be deleted.
    func deleteCollection(_ request: Request) throws -> [BusValue] {
        let collection = try collection(at: request.object)
        try checkUnlocked(.collection(collection))
        guard ![Keyring.login, Keyring.session].contains(collection.name) else {
            throw ServiceError(.notSupported, "This collection always exists. Delete its items instead.")
        }
        for item in try keyring.items(of: collection.name) { try delete(item) }
        if collection.isStored || collection.record.damaged { try keyring.stored.delete(collection.record.name) }
        lockNews.told[collection.path] = nil
        try announce("CollectionDeleted", of: collection)
        return [.path(ObjectPath.none)]
    }

    func readAlias(_ request: Request) throws -> [BusValue] {
        [.path(try keyring.collection(at: .alias(request.string(0)))?.path ?? ObjectPath.none)]
    }

    func setAlias(_ request: Request) throws -> [BusValue] {
        let collection = try request.string(1) == ObjectPath.none ? nil : collection(at: ObjectPath(request.string(1)))
        guard try isOpen(keyring.policy.accessibility) else { throw ServiceError.isLocked }
        try keyring.setAlias(request.string(0), to: collection?.name)
        return []
    }

    private func announce(_ signal: String, of collection: Collection) throws {
        try bus.emit(signal, of: Names.service, at: ObjectPath.root, [.path(collection.path)])
        try announceChange(
            at: ObjectPath.root, of: Names.service, to: ["Collections": collectionPaths()])
    }

    func collectionPaths() throws -> BusValue {
        .paths(try keyring.collectionNames().map { ObjectPath.collection(.named($0)).description })
    }
}
