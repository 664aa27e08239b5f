import KeystoreAPI
import KeystoreDatabase

/// The table `known_kits`: the latest kits that each user has exported or restored. No gate reads it, so it has no tags.
extension Tables {
    enum KitEvent: String {
        case exported, restored
    }

    func kits(_ event: KitEvent, by uid: UInt32) throws -> [KitHead] {
        try database.rows("SELECT head FROM known_kits WHERE \(matching(event, uid)) LIMIT \(Limits.knownKits)")
            .compactMap { $0.text(0).flatMap(KitHead.init) }
    }

    func note(_ head: KitHead, as event: KitEvent, by uid: UInt32) throws {
        guard try !kits(event, by: uid).contains(head) else { return }
        try database.execute("INSERT INTO known_kits VALUES (\(Int(uid)), \(event.rawValue), \(head.line))")
        try database.execute(
            """
            DELETE FROM known_kits WHERE rowid IN (
                SELECT rowid FROM known_kits WHERE \(matching(event, uid)) ORDER BY rowid DESC LIMIT -1 OFFSET \(Limits.knownKits)
            )
            """)
    }

    private func matching(_ event: KitEvent, _ uid: UInt32) -> SQL { "uid = \(Int(uid)) AND event = \(event.rawValue)" }
}
