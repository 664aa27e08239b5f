import Glibc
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
/// A name is found in any canonically equivalent spelling, which is what `==` on strings compares. Format 1 kept such
/// spellings apart, so a vault may hold twins, and an exact match comes first.
struct Index {
    private static let nameLimit: Int = 1024
    private static let pageSize: Int = 1000

    let file: VaultFile
    let keyring: Keyring

    var database: SQLite { file.database }

    static func check(name: String) throws(VaultError) {
        guard (1...nameLimit).contains(name.utf8.count), !name.unicodeScalars.contains(where: \.altersDisplay) else {
            throw .invalidArgument(reason: "a name is one line of 1 to \(nameLimit) bytes, without control characters")
        }
    }

    func object(named name: String) throws -> Object? { try find(name)?.object }

    /// Also gives the spelling that its lookup was made from.
    private func find(_ name: String) throws -> (object: Object, spelling: String)? {
        try Self.check(name: name)
        for spelling in name.spellings {
            if let object = try object(spelled: spelling) { return (object, spelling) }
        }
        // A disk that takes nothing has kept `composeAllNames` from running.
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

    /// The upgrade from format 1. It needs all shelves.
    func composeAllNames() throws {
        try forEachEntry { try object(spelled: $0.name).map(composeFields(of:)) }
        try composeNames()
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

    /// Makes the record if it is new.
    func record(named name: String) throws -> Object {
        let found = try object(named: name)
        guard found?.kind != .document else { throw VaultError.wrongKind(name: name) }
        let object = try found ?? Object(new: .record)
        if found == nil { try save(object, as: name) }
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
        try moveFields(of: object, to: renewed)
        try save(renewed, as: entry.name, spelled: spelling)
    }

    /// A document's file goes with the next `VaultFile.emptyTrash`.
    func delete(_ object: Object) throws {
        try database.execute("DELETE FROM fields WHERE object = \(object.id)")
        try database.execute("DELETE FROM objects WHERE id = \(object.id)")
        if object.kind == .document { try file.putInTrash(object.id) }
    }

    /// `visit` may save the entry that it is given.
    func forEachEntry(_ visit: (Entry) throws -> Void) throws {
        try forEachEntryAndLookup { entry, _ in try visit(entry) }
    }

    func forEachEntryAndLookup(_ visit: (Entry, [UInt8]) throws -> Void) throws {
        for shelf in keyring.shelves {
            var last: [UInt8]? = []
            while let after = last {
                let rows = try database.rows(
                    """
                    SELECT id, kind, lookup, name, shelf FROM objects WHERE shelf = \(shelf.rawValue) AND id > \(after)
                        ORDER BY id LIMIT \(Self.pageSize)
                    """)
                for row in rows { try visit(entry(in: row), row.blob(2) ?? []) }
                last = rows.last?.blob(0)
            }
        }
    }

    func entry(at lookup: [UInt8]) throws -> Entry? {
        try database.rows("SELECT id, kind, lookup, name, shelf FROM objects WHERE lookup = \(lookup)").first
            .map(entry(in:))
    }

    private func entry(in row: Row) throws -> Entry {
        let kind = try Self.kind(row.text(1))
        let cipher = try keyring.cipher(of: row.text(4).flatMap(Shelf.init(rawValue:)) ?? .general)
        let name = try cipher.open(row.blob(3), row.blob(0) ?? [], row.blob(2) ?? [], "\(kind) name")
        return Entry(name: name.text, kind: kind)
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
    var composed: String {
        utf8.allSatisfy { $0 < 0x80 } ? self : SecretBytes(copying: utf8).composed?.text ?? self
    }

    /// Those from which its lookup may have been made, the exact one first.
    var spellings: [String] { composed.isIdentical(to: self) ? [self] : [self, composed] }

    /// Unicode has equivalents of three characters of ASCII.
    var hasOtherSpellings: Bool { utf8.contains { $0 >= 0x80 || "K;`".utf8.contains($0) } }

    /// In byte order, for names, which hold no NUL.
    func precedes(_ other: String) -> Bool { strcmp(self, other) < 0 }
}

extension SecretBytes {
    /// For names, which callers hold as strings anyway.
    var text: String { withBytes { String(decoding: $0, as: UTF8.self) } }
}
