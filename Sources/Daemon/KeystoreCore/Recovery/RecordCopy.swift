import KeystoreAPI
import KeystoreDatabase
import KeystoreJSON
import KeystoreText
import SecretMemory

/// What a recovery code opens of one record.
///
/// Each part is sealed by itself, so a change seals only what it has in hand, and never vouches for a part that it has read.
/// A record that is not recoverable has only facts, and those only name it.
struct RecordCopy: Sendable {
    static let columns: SQL = "facts, value, previous"
    static let factsContext: String = "facts"

    var facts: [UInt8] = []
    /// A key's material, or a secret's value.
    var value: [UInt8] = []
    /// A secret's earlier value.
    var previous: [UInt8] = []

    /// Ties a value to its record, and a secret's to its turn.
    static func context(ofValue version: Int, of record: RecordID) -> String { "value/\(record.bytes.hex)/\(version)" }
}

extension RecordCopy {
    /// From `columns`.
    init(_ row: Row) {
        self.init(facts: row.blob(0) ?? [], value: row.blob(1) ?? [], previous: row.blob(2) ?? [])
    }
}

/// The plaintext of a copy's facts.
struct CopyFacts: Sendable {
    let id: RecordID
    let name: RecordName
    /// Only of a key that stays behind.
    private(set) var publicKey: [UInt8]?
    /// A recoverable record's `RecordFacts`. They are read apart, so that a newer daemon's still leave the name.
    private(set) var facts: JSON?

    init(_ record: GatedRecord) {
        id = record.id
        name = record.name
        if record.isRecoverable, record.facts.invalidation == nil {
            facts = record.facts.json
        } else {
            publicKey = (try? record.key)?.publicKey
        }
    }
}

extension CopyFacts: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        guard let kind = RecordKind(rawValue: try fields.required("kind")) else { throw .expected("a key or a secret") }
        id = RecordID(bytes: try fields.required("record", as: Bytes.self).array)
        name = try RecordName(owner: fields.required("owner"), alias: fields.required("name"), kind: kind)
        publicKey = try fields.optional("publicKey", as: Bytes.self)?.array
        facts = try fields.optional("facts")
        guard publicKey?.count ?? 0 <= Limits.publicKey else { throw .expected("a public key") }
    }

    var json: JSON {
        JSON([
            "kind": name.kind.rawValue, "record": Bytes(id.bytes), "owner": name.owner, "name": name.alias.description,
            "publicKey": publicKey.map(Bytes.init), "facts": facts,
        ])
    }
}
