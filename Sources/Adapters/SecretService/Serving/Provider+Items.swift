import DBus
import KeystoreAPI
import SecretMemory

/// Finding, reading and changing items.
extension Provider {
    /// For the values in one reply. D-Bus allows an array twice as much.
    private static let largestReply: Int = 32 << 20

    /// A locked item is found too.
    func searchEverywhere(_ request: Request) throws -> [BusValue] {
        var unlocked: [String] = []
        var locked: [String] = []
        for item in try keyring.items(of: nil, with: request.arguments[0]?.asAttributes() ?? SecretAttributes()) {
            if try isLocked(.item(item)) { locked.append(item.path) } else { unlocked.append(item.path) }
        }
        return [.paths(unlocked), .paths(locked)]
    }

    func searchCollection(_ request: Request) throws -> [BusValue] {
        guard case .collection(let container) = request.object, let name = try keyring.name(of: container) else {
            throw ServiceError.noSuchObject
        }
        let items = try keyring.items(of: name, with: request.arguments[0]?.asAttributes() ?? SecretAttributes())
        guard try !items.isEmpty || keyring.collection(named: name) != nil else { throw ServiceError.noSuchObject }
        return [.paths(items.map(\.path))]
    }

    func getSecret(_ request: Request) throws -> [BusValue] {
        [try session(request.arguments[0], of: request).encode(content(at: request.object))]
    }

    /// An item that is locked, damaged or gone is left out, so that it takes no other with it. If that leaves none, its
    /// error is the answer.
    func getSecrets(_ request: Request) throws -> [BusValue] {
        let session = try session(request.arguments[1], of: request)
        var entries: [BusValue] = []
        var failure: (any Error)?
        var seen: Set<String> = []
        var size = 0
        for path in request.paths(0) where seen.insert(path).inserted {
            let content: Content
            do {
                content = try self.content(at: ObjectPath(path))
            } catch {
                guard Self.concernsOneItem(error) else { throw error }
                failure = failure ?? error
                continue
            }
            size += content.value.count + path.utf8.count + content.type.utf8.count
            guard size <= Self.largestReply else {
                throw ServiceError(
                    .limitsExceeded, "A reply holds \(Self.largestReply >> 20) MiB. Ask for fewer items.")
            }
            entries.append(.entry(.path(path), try session.encode(content)))
        }
        if entries.isEmpty, let failure { throw failure }
        return [.array(of: "{o(oayays)}", entries)]
    }

    func createItem(_ request: Request) throws -> [BusValue] {
        let collection = try collection(at: request.object)
        try checkUnlocked(.collection(collection))
        let content = try content(of: request.arguments[1], in: request)
        let attributes = try request.arguments[0]?["\(Names.item).Attributes"]?.asAttributes() ?? SecretAttributes()
        var change = SecretChange(
            value: content.value, label: try request.arguments[0]?["\(Names.item).Label"]?.asLabel(),
            contentType: content.type)
        if request.arguments[2]?.bool == true, let item = try keyring.item(of: collection, replacedBy: attributes) {
            try self.change(item, by: change)
            return [.path(item.path), .path(ObjectPath.none)]
        }
        change.attributes = attributes
        change.label = change.label ?? ""
        let item = try keyring.add(change, to: collection)
        try announce("ItemCreated", of: item)
        return [.path(item.path), .path(ObjectPath.none)]
    }

    func setSecret(_ request: Request) throws -> [BusValue] {
        let content = try content(of: request.arguments[0], in: request)
        try change(item(at: request.object), by: SecretChange(value: content.value, contentType: content.type))
        return []
    }

    func deleteItem(_ request: Request) throws -> [BusValue] {
        let item = try item(at: request.object)
        // The policy of a damaged item may be unknown.
        if let collection = try keyring.collection(named: item.collection) {
            try checkUnlocked(.collection(collection))
        }
        try checkUnlocked(.item(item))
        try delete(item)
        return [.path(ObjectPath.none)]
    }

    func change(_ item: Item, by change: SecretChange) throws {
        try checkUnlocked(.item(item))
        let item = try keyring.change(item, by: change)
        try announceChange(
            at: item.path, of: Names.item,
            to: [
                "Label": .string(item.record.label), "Attributes": .strings(item.record.exactAttributes.pairs),
                "Modified": .time(item.record.modified),
            ])
        try bus.emit("ItemChanged", of: Names.collection, at: item.collectionPath, [.path(item.path)])
    }

    func delete(_ item: Item) throws {
        try keyring.delete(item)
        lockNews.told[item.path] = nil
        try announce("ItemDeleted", of: item)
    }

    private func content(at object: ObjectPath?) throws -> Content {
        guard case .item(let container, let id) = object, let collection = try keyring.name(of: container) else {
            throw ServiceError.noSuchObject
        }
        return try keyring.content(of: id, in: collection)
    }

    /// `Items` is only invalidated: sending it would make each change as slow as a listing.
    private func announce(_ signal: String, of item: Item) throws {
        try bus.emit(signal, of: Names.collection, at: item.collectionPath, [.path(item.path)])
        try announceChange(at: item.collectionPath, of: Names.collection, to: [:], invalidating: ["Items"])
    }

    static func concernsOneItem(_ error: any Error) -> Bool {
        switch error {
        case KeystoreError.secretDamaged, KeystoreError.keyInvalidated: true
        default: [ServiceError.isLockedName, ServiceError.noSuchObject.name].contains(ServiceError(error).name)
        }
    }
}
