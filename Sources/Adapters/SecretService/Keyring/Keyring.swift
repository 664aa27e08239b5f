import KeystoreAPI
import KeystoreClient
import KeystoreCryptography
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// A collection. Its items take its policy.
struct Collection {
    let name: String
    /// If the daemon has no sound one, this stands in for it.
    let record: Secret
    let isStored: Bool

    var path: String { ObjectPath.collection(.named(name)).description }
}

/// An item. Its name has the form `desktop/COLLECTION/ID`.
struct Item {
    let record: Secret
    let collection: String
    private let id: String

    /// Nil for a secret whose name no path could have.
    init?(_ record: Secret) {
        let parts = record.name.utf8.split(separator: UInt8(ascii: "/"), omittingEmptySubsequences: false)
            .map { String(decoding: $0, as: UTF8.self) }
        guard parts.count == 3, parts[1].isPathElement, parts[2].isPathElement else { return nil }
        self.record = record
        collection = parts[1]
        id = parts[2]
    }

    var path: String { ObjectPath.item(.named(collection), id: id).description }
    var collectionPath: String { ObjectPath.collection(.named(collection)).description }
}

/// Collections, their aliases and their items, as secrets under `desktop/`.
struct Keyring {
    static let prefix: String = "desktop/"
    /// It always exists.
    static let login: String = "login"
    /// It always exists, in memory, and is its own alias.
    static let session: String = "session"

    let stored: StoredRecords
    /// For new collections.
    let policy: Policy
    let memory: MemoryRecords = MemoryRecords()

    func records(of collection: String) -> any Records { collection == Self.session ? memory : stored }

    // MARK: Collections

    /// Its items must stay in reach if its own record is damaged or gone. It then has their policy.
    func collection(named name: String) throws -> Collection? {
        var record = Secret(name: Self.prefix + name, owner: "", policy: Policy(accessibility: .always))
        record.label = name == Self.login ? "Login" : name
        guard name != Self.session else { return Collection(name: name, record: record, isStored: true) }
        let found = try stored.describe(record.name)
        if let found, !found.damaged { return Collection(name: name, record: found, isStored: true) }
        let items = try stored.page(under: record.name + "/", after: nil, limit: 8).secrets
        guard name == Self.login || found != nil || !items.isEmpty else { return nil }
        record.policy = items.first { !$0.damaged }?.policy ?? policy
        record.damaged = found != nil
        return Collection(name: name, record: record, isStored: false)
    }

    /// It leaps over each collection's items.
    func collectionNames() throws -> [String] {
        var names: Set<String> = [Self.login, Self.session]
        var after: String?
        while let next = try stored.page(under: Self.prefix, after: after, limit: 1).secrets.first?.name {
            let rest = next.utf8.dropFirst(Self.prefix.utf8.count)
            let name = String(decoding: rest.prefix { $0 != UInt8(ascii: "/") }, as: UTF8.self)
            if name.isPathElement { names.insert(name) }
            let end = "\(Self.prefix)\(name)/\u{10FFFF}"
            after = rest.contains(UInt8(ascii: "/")) && next.utf8.lexicographicallyPrecedes(end.utf8) ? end : next
        }
        return names.sorted()
    }

    /// Unless it is given one, its name has a random part, so that no path is ever used twice.
    func makeCollection(named name: String? = nil, _ change: SecretChange) throws -> Collection {
        let stem = (change.label ?? "").lowercased().filter { String($0).isPathElement }.prefix(32)
        let name = try name ?? "\(stem)_\(Random.bytes(6).hex)"
        return try write(name, change, policy: policy)
    }

    /// The collection, once it has a sound record.
    @discardableResult
    func store(_ collection: Collection) throws -> Collection {
        guard !collection.isStored else { return collection }
        if collection.record.damaged { try stored.delete(collection.record.name) }
        return try write(
            collection.name, SecretChange(label: collection.record.label), policy: collection.record.policy)
    }

    /// A record has a value so that reading it passes its gates. That one is empty.
    private func write(_ name: String, _ change: SecretChange, policy: Policy) throws -> Collection {
        var change = change
        change.value = SecretBytes(copying: [])
        let record = try stored.set(Self.prefix + name, change, policy: policy, expect: .absent)
        return Collection(name: name, record: record, isStored: true)
    }

    // MARK: Items

    func item(_ id: String, of collection: String) throws -> Item? {
        try records(of: collection).describe("\(Self.prefix)\(collection)/\(id)").flatMap(Item.init)
    }

    /// Those of one collection, or with nil of all, that have the attributes. The newest come first.
    func items(of collection: String?, with attributes: SecretAttributes = SecretAttributes()) throws -> [Item] {
        var items: [Item] = []
        if collection != Self.session {
            try stored.forEach(under: Self.prefix + (collection.map { $0 + "/" } ?? ""), with: attributes) {
                if let item = Item($0), item.collection != Self.session { items.append(item) }
            }
        }
        if collection == nil || collection == Self.session {
            memory.forEach(with: attributes) { if let item = Item($0) { items.append(item) } }
        }
        return items.sorted { $0.isNewer(than: $1) }
    }

    /// The item whose place a new one with these attributes takes. gnome-keyring adds a schema to an item that has none, so
    /// an imported item may have one that its owner never gives.
    func item(of collection: Collection, replacedBy attributes: SecretAttributes) throws -> Item? {
        let found = try items(of: collection.name, with: attributes).filter { !$0.record.damaged }
        return found.first { $0.record.exactAttributes == attributes }
            ?? found.first { item in
                var rest = item.record.exactAttributes
                // Notes have nothing but a schema.
                guard attributes.count > 0 || rest[Names.schema] == Names.genericSchema else { return false }
                rest[Names.schema] = nil
                return rest == attributes
            }
    }

    /// An id is the time and a random number, so ids sort by age and none comes twice.
    func add(_ change: SecretChange, to collection: Collection) throws -> Item {
        try store(collection)
        let name = "\(collection.record.name)/\(abs(Clocks.wallMicroseconds))_\(try Random.bytes(4).hex)"
        return try item(
            records(of: collection.name).set(name, change, policy: collection.record.policy, expect: .absent))
    }

    func change(_ item: Item, by change: SecretChange) throws -> Item {
        try self.item(records(of: item.collection).set(item.record.name, change, policy: nil, expect: .present))
    }

    func content(of id: String, in collection: String) throws -> Content {
        try records(of: collection).get("\(Self.prefix)\(collection)/\(id)")
    }

    func delete(_ item: Item) throws { try records(of: item.collection).delete(item.record.name) }

    private func item(_ record: Secret) throws -> Item {
        guard let item = Item(record) else { throw ServiceError.noSuchObject }
        return item
    }
}

extension Item {
    /// A damaged item whose age is unknown may be the newest, and an older one must not be taken for it.
    fileprivate func isNewer(than other: Item) -> Bool { (age, id) > (other.age, other.id) }

    private var age: Int { record.damaged && record.modified == 0 ? .max : record.modified }
}
