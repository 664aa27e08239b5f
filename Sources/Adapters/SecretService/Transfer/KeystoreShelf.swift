import KeystoreAPI
import KeystoreClient

/// The keystore's end of a transfer. Portal keys pass for items of `login`, where gnome-keyring keeps them.
struct KeystoreShelf: Shelf {
    let keyring: Keyring
    /// A portal key that comes in is that app's, whichever collection it was in.
    let isDestination: Bool

    func collections() throws -> [ShelvedCollection] {
        let chosen = try keyring.name(of: .alias(Names.defaultAlias))
        return try keyring.collectionNames().filter { $0 != Keyring.session }.compactMap(keyring.collection(named:)).map
        {
            ShelvedCollection(name: $0.name, label: $0.record.label, isDefault: $0.name == chosen)
        }
    }

    /// It keeps its path, which an app may have noted.
    func makeCollection(like model: ShelvedCollection) throws -> ShelvedCollection {
        let made = try keyring.makeCollection(
            named: model.name.isPathElement && model.name != Keyring.session ? model.name : nil,
            SecretChange(label: model.label, created: model.created, modified: model.modified))
        return ShelvedCollection(name: made.name, label: made.record.label)
    }

    func makeDefault(_ collection: ShelvedCollection) throws {
        try keyring.setAlias(Names.defaultAlias, to: collection.name)
    }

    func unlock(_ collection: ShelvedCollection) throws {
        _ = try keyring.stored.keystore.secret(keyring.store(find(collection)).record.name)
    }

    func items(of collection: ShelvedCollection, unreadable _: (String) -> Void) throws -> [ShelvedItem] {
        var items = try keyring.items(of: collection.name).map { ShelvedItem($0.record) }
        if isDestination { items.removeAll { $0.portalApp != nil } }
        guard isDestination || collection.name == Keyring.login else { return items }
        try keyring.stored.forEach(under: Keyring.portalPrefix, with: SecretAttributes()) { record in
            var record = record
            let app = record.exactAttributes[Keyring.appID] ?? String(record.name.dropFirst(Keyring.portalPrefix.count))
            record.exactAttributes = SecretAttributes([Keyring.appID: app, Names.schema: Names.portalSchema])
            items.append(ShelvedItem(record))
        }
        return items
    }

    func content(of item: ShelvedItem) throws -> Content {
        let (record, value) = try keyring.stored.keystore.secret(item.handle)
        return Content(value: value, type: record.contentType)
    }

    func write(_ item: ShelvedItem, _ content: Content, to collection: ShelvedCollection, replacing old: ShelvedItem?)
        throws -> ShelvedItem
    {
        let change = SecretChange(
            value: content.value, label: item.label, attributes: item.attributes, contentType: content.type,
            created: item.created, modified: item.modified)
        if let old { return ShelvedItem(try keyring.stored.set(old.handle, change, policy: nil, expect: .present)) }
        guard let app = item.portalApp else { return ShelvedItem(try keyring.add(change, to: find(collection)).record) }
        return ShelvedItem(
            try keyring.stored.set(Keyring.portalName(of: app), change, policy: keyring.policy, expect: .absent))
    }

    private func find(_ collection: ShelvedCollection) throws -> Collection {
        guard let found = try keyring.collection(named: collection.name) else {
            throw Obstacle("it was deleted meanwhile")
        }
        return found
    }
}

extension ShelvedItem {
    fileprivate init(_ record: Secret) {
        self.init(
            handle: record.name, label: record.label, attributes: record.exactAttributes, created: record.created,
            modified: record.modified)
    }
}
