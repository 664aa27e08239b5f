import KeystoreAPI
import KeystoreDatabase
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// A row of the table `keys` or `secrets`. One that was read has nobody's word yet.
///
/// Its tag covers its other columns, so a row that was edited, or moved to another owner, alias, id or table, is damaged
/// and never merely different.
struct RecordRow {
    static let columns: SQL = "id, alias, facts, secret, tag"

    let owner: Owner
    let alias: String
    private let kind: RecordKind
    private let id: RecordID
    /// JSON. A secret's is encrypted under the device key, since labels and attributes name accounts and sites.
    private var facts: [UInt8]
    private let payload: [UInt8]
    private var previous: [UInt8] = []
    private var tag: [UInt8] = []
    private var lastUsed: Int?

    /// From `columns`, and the time of last use if that follows them.
    init(_ row: Row, of owner: Owner) {
        self.init(row, .key, facts: Array((row.text(2) ?? "").utf8), of: owner)
        // No tag covers it, so it may be any number.
        lastUsed = row.integer(5).flatMap { (0..<1 << 40).contains($0) ? $0 : nil }
    }

    /// From `columns`, and then `previous`.
    init(secret row: Row, of owner: Owner) {
        self.init(row, .secret, facts: row.blob(2) ?? [], of: owner)
        previous = row.blob(5) ?? []
    }

    private init(_ row: Row, _ kind: RecordKind, facts: [UInt8], of owner: Owner) {
        self.owner = owner
        self.kind = kind
        self.facts = facts
        id = RecordID(bytes: row.blob(0) ?? [])
        alias = row.text(1) ?? ""
        payload = row.blob(3) ?? []
        tag = row.blob(4) ?? []
    }

    init(_ record: GatedRecord, _ deviceKey: DeviceKey) throws {
        owner = record.owner
        alias = record.alias.description
        kind = record.kind
        id = record.id
        payload = record.payload
        previous = record.previous
        facts =
            switch kind {
            case .key: record.facts.stored
            case .secret: try deviceKey.wrap(record.facts.json.serialized(), as: Self.factsContext(of: id))
            }
        tag = try expectedTag(deviceKey)
    }

    /// Of the columns that count against a limit.
    var size: Int { facts.count + payload.count + previous.count }

    /// For the column `owner`, and then `columns`.
    var values: SQL {
        let facts: SQL =
            switch kind {
            case .key: "\(String(decoding: facts, as: UTF8.self))"
            case .secret: "\(facts)"
            }
        return "\(owner.description), \(id.bytes), \(alias), \(facts), \(payload), \(tag)"
    }

    /// Nil if the row is damaged. A sound one that this build does not wholly understand is refused.
    func verified(by deviceKey: DeviceKey) throws -> GatedRecord? {
        guard try expectedTag(deviceKey).equalsInConstantTime(tag), let label = Alias(alias) else { return nil }
        let text = try plainFacts(deviceKey)
        do {
            return GatedRecord(
                id: id, owner: owner, alias: label, facts: try RecordFacts(stored: text), payload: payload,
                lastUsed: lastUsed, previous: previous)
        } catch {
            throw KeystoreError.unsupported(
                what: "the \(kind.rawValue) \(alias.quotedForDisplay), which a newer keystored made (\(error)); "
                    + "install that one again")
        }
    }

    /// What a damaged row says of itself.
    func claimedFacts(_ deviceKey: DeviceKey) -> RecordFacts? { try? RecordFacts(stored: plainFacts(deviceKey)) }

    private static func factsContext(of id: RecordID) -> String { "facts/\(id.bytes.hex)" }

    private func plainFacts(_ deviceKey: DeviceKey) throws -> [UInt8] {
        switch kind {
        case .key: facts
        case .secret: try deviceKey.unwrap(facts, as: Self.factsContext(of: id)).disclosed
        }
    }

    private func expectedTag(_ deviceKey: DeviceKey) throws -> [UInt8] {
        let owner = Array(owner.description.utf8)
        return switch kind {
        case .key: try deviceKey.tag("record", id.bytes, owner, Array(alias.utf8), facts, payload)
        case .secret: try deviceKey.tag("secret", id.bytes, owner, Array(alias.utf8), facts, payload, previous)
        }
    }
}
