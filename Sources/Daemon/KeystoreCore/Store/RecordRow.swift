import KeystoreAPI
import KeystoreDatabase
import KeystoreJSON
import KeystorePOSIX

/// A row of the table `keys` that nobody has vouched for yet.
///
/// Its tag covers all its other columns, so a row that was edited, or moved to another owner, alias or id, is damaged
/// and never merely different.
struct RecordRow {
    static let columns: SQL = "id, alias, facts, secret, tag"

    let owner: Owner
    let alias: String
    private let id: RecordID
    private let facts: [UInt8]
    private let payload: [UInt8]
    private let tag: [UInt8]
    private let lastUsed: Int?

    /// From `columns`, and the time of last use if that follows them.
    init(_ row: Row, of owner: Owner) {
        self.owner = owner
        id = RecordID(bytes: row.blob(0) ?? [])
        alias = row.text(1) ?? ""
        facts = Array((row.text(2) ?? "").utf8)
        payload = row.blob(3) ?? []
        tag = row.blob(4) ?? []
        // No tag covers it, so it may be any number.
        lastUsed = row.integer(5).flatMap { (0..<1 << 40).contains($0) ? $0 : nil }
    }

    /// Nil if the row is damaged. A sound one that this build does not wholly understand is refused.
    func verified(by deviceKey: DeviceKey) throws -> GatedRecord? {
        let expected = try deviceKey.recordTag(
            id, owner: Array(owner.description.utf8), alias: Array(alias.utf8), facts: facts, payload: payload)
        guard expected.equalsInConstantTime(tag), let label = Alias(alias) else { return nil }
        do {
            return GatedRecord(
                id: id, owner: owner, alias: label, facts: try RecordFacts(stored: facts), payload: payload,
                lastUsed: lastUsed)
        } catch {
            throw KeystoreError.unsupported(
                what:
                    "the key \(alias.quotedForDisplay), which a newer keystored made (\(error)); install that one again"
            )
        }
    }

    /// What a damaged row says of itself.
    var claimedFacts: RecordFacts? { try? RecordFacts(stored: facts) }
}

extension DeviceKey {
    func recordTag(_ id: RecordID, owner: [UInt8], alias: [UInt8], facts: [UInt8], payload: [UInt8]) throws -> [UInt8] {
        try tag("record", id.bytes, owner, alias, facts, payload)
    }
}
