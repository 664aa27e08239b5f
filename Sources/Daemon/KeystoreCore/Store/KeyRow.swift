import KeystoreAPI
import KeystoreDatabase
import KeystoreJSON
import KeystorePOSIX

/// A row of the table `keys` that nobody has vouched for yet.
///
/// Its tag covers all its other columns, so a row that was edited, or moved to another owner or alias, is damaged and
/// never merely different.
struct KeyRow {
    let alias: String
    private let owner: Owner
    private let facts: String
    private let secret: [UInt8]
    private let tag: [UInt8]

    /// From the columns alias, facts, secret and tag.
    init(_ row: Row, of owner: Owner) {
        self.owner = owner
        (alias, facts, secret, tag) = (row.text(0) ?? "", row.text(1) ?? "", row.blob(2) ?? [], row.blob(3) ?? [])
    }

    /// Nil if the row is damaged.
    func verified(by deviceKey: DeviceKey) throws -> KeyRecord? {
        guard let name = Alias(alias).map({ KeyName(owner: owner, alias: $0) }),
            try deviceKey.tag(of: name, facts: facts, secret: secret).equalsInConstantTime(tag)
        else { return nil }
        return KeyRecord(name: name, facts: try KeyFacts(stored: Array(facts.utf8)), secret: secret)
    }

    var asDamaged: Key { Key(damaged: alias, of: owner, claiming: try? KeyFacts(stored: Array(facts.utf8))) }
}

extension DeviceKey {
    func tag(of name: KeyName, facts: String, secret: [UInt8]) throws -> [UInt8] {
        try tag(
            "key", Array(name.owner.description.utf8), Array(name.alias.description.utf8), Array(facts.utf8), secret)
    }
}
