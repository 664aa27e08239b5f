import KeystoreAPI
import SecretMemory

/// One end of a transfer: the keystore, or another provider.
protocol Shelf {
    /// Without the collection that lives in memory.
    func collections() throws -> [ShelvedCollection]
    func makeCollection(like: ShelvedCollection) throws -> ShelvedCollection
    func makeDefault(_ collection: ShelvedCollection) throws
    /// It may ask the user.
    func unlock(_ collection: ShelvedCollection) throws
    /// `unreadable` gets the handle of each item that cannot be described.
    func items(of collection: ShelvedCollection, unreadable: (String) -> Void) throws -> [ShelvedItem]
    func content(of item: ShelvedItem) throws -> Content
    /// Returns the item as the shelf describes it afterwards.
    func write(_ item: ShelvedItem, _ content: Content, to: ShelvedCollection, replacing: ShelvedItem?) throws
        -> ShelvedItem
}

struct ShelvedCollection {
    /// The last part of its path.
    let name: String
    let label: String
    /// Its path, if it is another provider's.
    var handle: String = ""
    var isDefault: Bool = false
    var created: Int?
    var modified: Int?
}

struct ShelvedItem {
    /// What its shelf knows it by.
    let handle: String
    let label: String
    let attributes: SecretAttributes
    let created: Int
    let modified: Int

    /// The app whose portal key it is, if it has nothing but `app_id` and a schema that a portal's backend gives.
    var portalApp: String? {
        guard let schema = attributes[Names.schema] else {
            return attributes.count == 1 ? attributes[Keyring.appID] : nil
        }
        return attributes.count == 2 && [Names.genericSchema, Names.portalSchema].contains(schema)
            ? attributes[Keyring.appID] : nil
    }

    /// Providers number their items, so that decides between two of one second.
    func isOlder(than other: ShelvedItem) -> Bool {
        (modified, created, handle.utf8.count, handle) < (
            other.modified, other.created, other.handle.utf8.count, other.handle
        )
    }

    /// What apps find it by, without what a provider adds.
    var identity: SecretAttributes {
        var identity = attributes
        if portalApp != nil || identity[Names.schema] == Names.genericSchema { identity[Names.schema] = nil }
        return identity
    }

    /// False for such as a note, which has no attribute that sets it apart from the next.
    var hasIdentity: Bool { attributes.count > (attributes[Names.schema] == nil ? 0 : 1) }
}

/// Why one item or collection cannot be copied. The others still can.
struct Obstacle: Error, CustomStringConvertible {
    let description: String

    init(_ description: String) { self.description = description }
}

extension Shelf {
    /// Its portal keys do not count.
    func isEmpty(_ collection: ShelvedCollection) throws -> Bool {
        try items(of: collection) { _ in }.allSatisfy { $0.portalApp != nil }
    }
}
