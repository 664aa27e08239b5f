import KeystoreAPI
import KeystoreDatabase
import KeystorePOSIX

/// The stores that resets have replaced. Their device keys may be lost, so only their copies are read. Nothing is written.
struct SetAsideStores: Sendable {
    struct Kit {
        let store: String
        let uid: UInt32
        let head: KitHead
    }

    /// The state folder.
    let folder: String

    func kits() throws -> [Kit] { try names().flatMap(kits(in:)) }

    /// Gives `body` the database that has this kit, and the uid of its copies there.
    func reading<Result>(_ head: KitHead, in name: String, _ body: (SQLite, UInt32) throws -> Result) throws -> Result {
        guard try names().contains(name), let kit = kits(in: name).first(where: { $0.head == head }) else {
            throw KeystoreError.invalidParameter(parameter: "setAside", reason: "names no store that has this kit")
        }
        do {
            return try body(open(kit.store), kit.uid)
        } catch let error as DatabaseError {
            throw KeystoreError.backendUnavailable(
                reason: "The store in \(kit.store) cannot be read (\(error)). Name a kit from a backup instead.")
        }
    }

    private func names() throws -> [String] {
        try Files.list(folder).filter { $0.after(StateFolder.setAsidePrefix) != nil }
    }

    /// A store that cannot be read, or that is too old for copies, has none.
    private func kits(in name: String) -> [Kit] {
        ((try? open(name).rows("SELECT uid, substr(head, 1, 512) FROM kits")) ?? []).compactMap { row in
            guard let uid = row.integer(0).flatMap(UInt32.init(exactly:)), let head = row.text(1).flatMap(KitHead.init)
            else { return nil }
            return Kit(store: name, uid: uid, head: head)
        }
    }

    private func open(_ name: String) throws -> SQLite {
        try StoreFile.connectForReading(to: "\(folder)/\(name)/\(StateFolder.storeFile)")
    }
}
