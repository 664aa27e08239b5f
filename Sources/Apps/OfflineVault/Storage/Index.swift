import KeystoreCryptography
import KeystoreDatabase
import KeystoreJSON
import KeystorePOSIX

/// A record or a document, with its own key unwrapped.
struct Object {
    static let idSize: Int = 16

    let id: [UInt8]
    let kind: Entry.Kind
    let key: SecretBytes
}

/// The tables `objects` and `fields`, through the keys of an unlocked vault. Use it inside a transaction.
///
/// A name is found in any canonically equivalent spelling, which is what `==` on
/// strings compares. Format 1 kept such spellings apart, so a vault may hold twins, and an exact match comes first.
struct Index {
    private static let nameLimit: Int = 1024
    private static let pageSize: Int = 1000

    let file: VaultFile
    let keyring: Keyring

    private var database: SQLite { file.database }

    static func check(name: String) throws(VaultError) {
        guard (1...nameLimit).contains(name.utf8.count), !name.unicodeScalars.contains(where: \.altersDisplay) else {
            throw .invalidArgument(reason: "a name is one line of 1 to \(nameLimit) bytes, without control characters")
        }
    }

    func object(named name: String) throws -> Object? { try find(name)?.object }

    /// Also gives the spelling that its lookup was made from.
    private func find(_ name: String) throws -> (object: Object, spelling: String)? {
        try Self.check(name: name)
        for spelling in [name, name.composed] {
            if let object = try object(spelled: spelling) { return (object, spelling) }
        }
        // A disk that takes nothing has kept `composeNames` from running.
        guard file.header.twins == nil else { return nil }
        var stored: String?
        try forEachEntry { if $0.name == name { stored = $0.name } }
        return try stored.flatMap { spelling in try object(spelled: spelling).map { ($0, spelling) } }
    }

    private func object(spelled spelling: String) throws -> Object? {
        let cipher = try keyring.cipher(of: Shelf(of: spelling))
        let lookup = try cipher.lookup(spelling)
        return try database.rows("SELECT id, kind, key FROM objects WHERE lookup = \(lookup)").first.map { row in
            let id = row.blob(0) ?? []
            let kind = try Self.kind(row.text(1))
            return Object(id: id, kind: kind, key: try cipher.open(row.blob(2), id, lookup, "\(kind) key"))
        }
    }

    /// Gives each entry the lookup of its name in NFC, unless a twin has that one. It needs all shelves.
    func composeNames() throws {
        var twins = 0
        try forEachEntry { entry in
            let composed = entry.name.composed
            guard !composed.isIdentical(to: entry.name), let object = try object(spelled: entry.name) else { return }
            if try self.object(spelled: composed) == nil { try save(object, as: entry.name) } else { twins += 1 }
        }
        try file.change { $0.twins = twins }
    }

    func object(named name: String, as kind: Entry.Kind) throws -> Object {
        guard let object = try object(named: name) else { throw VaultError.notFound(name: name, field: nil) }
        guard object.kind == kind else { throw VaultError.wrongKind(name: name) }
        return object
    }

    /// Takes the place of what `object(named:)` finds, if anything.
    func replace(named name: String, with object: Object) throws {
        let old = try find(name)
        try (old?.object).map(delete)
        try save(object, as: old?.spelling ?? name, spelled: old?.spelling)
    }

    func save(_ object: Object, as name: String, spelled spelling: String? = nil) throws {
        let shelf = Shelf(of: name)
        let cipher = try keyring.cipher(of: shelf)
        let lookup = try cipher.lookup(spelling ?? name.composed)
        try database.execute(
            """
            REPLACE INTO objects VALUES (\(object.id), \(lookup), \(shelf.rawValue), \(object.kind.rawValue),
                \(cipher.seal(SecretBytes(copying: name.utf8), object.id, lookup, "\(object.kind) name")),
                \(cipher.seal(object.key, object.id, lookup, "\(object.kind) key")))
            """)
    }

    /// Takes over an entry that is under another data key.
    ///
    /// A record gets a new key too, or whoever had the old data key could read what is put in it later. A document
    /// keeps its own, under which nothing more is ever written.
    func adopt(_ entry: Entry, from old: Index) throws {
        guard let (object, spelling) = try old.find(entry.name) else {
            throw VaultError.damaged(reason: "an entry is misplaced")
        }
        guard object.kind == .record else { return try save(object, as: entry.name, spelled: spelling) }
        let renewed = Object(id: object.id, kind: .record, key: try Random.secret(32))
        let cipher = try keyring.cipher(of: object)
        for field in try fields(of: object) {
            try value(spelled: field, in: object).map { try set($0, spelled: field, in: renewed) }
            try database.execute("DELETE FROM fields WHERE object = \(object.id) AND lookup = \(cipher.lookup(field))")
        }
        try save(renewed, as: entry.name, spelled: spelling)
    }

    /// A document's file goes with the next `VaultFile.emptyTrash`.
    func delete(_ object: Object) throws {
        try database.execute("DELETE FROM fields WHERE object = \(object.id)")
        try database.execute("DELETE FROM objects WHERE id = \(object.id)")
        if object.kind == .document { try file.putInTrash(object.id) }
    }

    /// In byte order of name.
    func entries() throws -> [Entry] {
        var entries: [Entry] = []
        try forEachEntry { entries.append($0) }
        return entries.sorted { $0.name.utf8.lexicographicallyPrecedes($1.name.utf8) }
    }

    /// `visit` may save the entry that it is given.
    func forEachEntry(_ visit: (Entry) throws -> Void) throws {
        for shelf in keyring.shelves {
            let cipher = try keyring.cipher(of: shelf)
            var last: [UInt8]? = []
            while let after = last {
                let rows = try database.rows(
                    """
                    SELECT id, kind, lookup, name FROM objects WHERE shelf = \(shelf.rawValue) AND id > \(after)
                        ORDER BY id LIMIT \(Self.pageSize)
                    """)
                for row in rows {
                    let kind = try Self.kind(row.text(1))
                    let name = try cipher.open(
                        row.blob(3), row.blob(0) ?? [], row.blob(2) ?? [], "\(kind) name")
                    try visit(Entry(name: name.text, kind: kind))
                }
                last = rows.last?.blob(0)
            }
        }
    }

    func value(of field: String, in object: Object) throws -> SecretBytes? {
        if let value = try value(spelled: field, in: object) { return value }
        return try fields(of: object).first { $0 == field }.flatMap { try value(spelled: $0, in: object) }
    }

    private func value(spelled field: String, in object: Object) throws -> SecretBytes? {
        let cipher = try keyring.cipher(of: object)
        let lookup = try cipher.lookup(field)
        return try database.rows("SELECT value FROM fields WHERE object = \(object.id) AND lookup = \(lookup)").first
            .map {
                try cipher.open($0.blob(0), object.id, lookup, "field value")
            }
    }

    func set(_ values: [String: SecretBytes], in object: Object) throws {
        let stored = try Dictionary(grouping: fields(of: object), by: \.self)
        for (field, value) in values {
            let spellings = stored[field] ?? []
            try set(
                value, spelled: spellings.first { $0.isIdentical(to: field) } ?? spellings.first ?? field, in: object)
        }
    }

    private func set(_ value: SecretBytes, spelled field: String, in object: Object) throws {
        let cipher = try keyring.cipher(of: object)
        let lookup = try cipher.lookup(field)
        try database.execute(
            """
            REPLACE INTO fields VALUES (\(object.id), \(lookup),
                \(cipher.seal(SecretBytes(copying: field.utf8), object.id, lookup, "field name")),
                \(cipher.seal(value, object.id, lookup, "field value")))
            """)
    }

    func fields(of object: Object) throws -> [String] {
        let cipher = try keyring.cipher(of: object)
        return try database.rows("SELECT lookup, name FROM fields WHERE object = \(object.id) ORDER BY lookup").map {
            try cipher.open($0.blob(1), object.id, $0.blob(0) ?? [], "field name").text
        }
    }

    private static func kind(_ text: String?) throws(VaultError) -> Entry.Kind {
        guard let kind = text.flatMap(Entry.Kind.init) else {
            throw .damaged(reason: "an entry has no kind")
        }
        return kind
    }
}

extension Object {
    init(new kind: Entry.Kind) throws {
        try self.init(id: Random.bytes(Self.idSize), kind: kind, key: Random.secret(32))
    }
}

extension String {
    /// In NFC.
    fileprivate var composed: String {
        utf8.allSatisfy { $0 < 0x80 } ? self : SecretBytes(copying: utf8).composed?.text ?? self
    }
}

extension SecretBytes {
    /// For names, which callers hold as strings anyway.
    fileprivate var text: String { withBytes { String(decoding: $0, as: UTF8.self) } }
}
