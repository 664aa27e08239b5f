import KeystoreAPI
import KeystoreDatabase
import KeystoreJSON
import SecretMemory

/// The table `copies`, which has a row for each record of a user who has a recovery code, and the table `kits`, which
/// has the head of that user's kit. The code alone reads both, so they outlive the device key.
extension Tables {
    /// Brings a record's copy up to date. A new `value` makes the copy's present one the previous, as in the record.
    func saveCopy(of record: GatedRecord, holding value: SecretBytes? = nil, previous: SecretBytes? = nil) throws {
        let uid = record.owner.recoveringUID
        let key: KitKey?
        do {
            key = try kitKey(of: uid)
        } catch is KeystoreError where !record.isRecoverable {
            // Its user's row is damaged, which costs this record nothing.
            return
        }
        guard let key else { return }
        let facts = CopyFacts(record)
        let sealer = try key.sealer()
        func seal(_ value: SecretBytes?, version: Int) throws -> [UInt8] {
            guard let value, facts.facts != nil else { return [] }
            return try sealer(value, RecordCopy.context(ofValue: version, of: record.id))
        }
        let values: SQL =
            switch (facts.facts, value, previous) {
            case (nil, _, _), (_?, _?, _?): "excluded.value, excluded.previous"
            case (_?, _?, nil): "excluded.value, value"
            case (_?, nil, _?): "value, excluded.previous"
            case (_?, nil, nil): "value, previous"
            }
        try database.execute(
            """
            INSERT INTO copies VALUES (
                \(Int(uid)), \(record.id.bytes), \(sealer(facts.json.serialized(), RecordCopy.factsContext)),
                \(seal(value, version: record.version)), \(seal(previous, version: record.version - 1))
            ) ON CONFLICT DO UPDATE SET (\(RecordCopy.columns)) = (excluded.facts, \(values))
            """)
        changedKits.insert(uid)
    }

    /// `ids` selects some of an owner's records, or those of its apps.
    func deleteCopies(of owner: Owner, in ids: SQL) throws {
        let uid = owner.recoveringUID
        if try database.execute("DELETE FROM copies WHERE uid = \(Int(uid)) AND record IN (\(ids))") > 0 {
            changedKits.insert(uid)
        }
    }

    /// For a user whose code is being replaced, or is gone.
    func deleteAllCopies(of uid: UInt32) throws {
        try database.execute("DELETE FROM copies WHERE uid = \(Int(uid))")
        changedKits.insert(uid)
        dropOldPages()
    }

    func kitKey(of uid: UInt32) throws -> KitKey? { try user(uid).flatMap(kitKey) }

    private func kitKey(of user: UserRecord) throws -> KitKey? {
        if let lastKit, lastKit.kit == user.kit { return lastKit.key }
        guard let kit = user.kit, let key = try user.kitKey(deviceKey) else { return nil }
        lastKit = (kit, key)
        return key
    }

    /// Nil without a code. Of the stored head it takes only the numbers, so damage there costs no kit.
    func kitHead(of uid: UInt32, changingAt time: Int? = nil) throws -> KitHead? {
        guard let user = try user(uid), let kit = user.kit, let key = try kitKey(of: user) else { return nil }
        let stored = try database.rows("SELECT head FROM kits WHERE uid = \(Int(uid))").first?.text(0)
            .flatMap(KitHead.init)
        var head = KitHead(
            id: kit.id, changed: min(max(stored?.changed ?? 0, time ?? 0), Limits.latestTime),
            revision: (stored?.revision ?? 0) + (time == nil ? 0 : 1), hasPasscode: user.passcode != nil,
            recipient: kit.recipient)
        head.tag = try key.tag(of: head)
        return head
    }

    /// The last step of each transaction. A record can be deleted though its user's row is damaged.
    func saveKitHeads(at time: @autoclosure () -> Int) throws {
        for uid in changedKits {
            do {
                guard let head = try kitHead(of: uid, changingAt: time()) else { continue }
                try database.execute("REPLACE INTO kits VALUES (\(Int(uid)), \(head.line))")
            } catch is KeystoreError {}
        }
    }
}
