/// A name in a vault. Spellings that are canonically equivalent in Unicode are one name.
public struct Entry: Codable, Hashable, Sendable {
    /// What a name stands for.
    @nonexhaustive
    public enum Kind: String, Codable, Sendable {
        /// A set of fields.
        case record
        /// A file of any size.
        case document
    }

    /// Records whose names start with this are git's credentials, and have a subkey of their own.
    static let credentialPrefix: String = "git/"

    /// As it was spelled when the entry was made.
    public let name: String
    /// Whether it is a record or a document.
    public let kind: Kind
}

/// Records: named sets of fields, each of up to 1 MiB.
extension UnlockedVault {
    package static let valueLimit: Int = 1 << 20

    /// Reads one field of a record.
    public func get(_ field: String, in record: String) throws -> SecretBytes {
        try reading { index in
            guard let value = try index.value(of: field, in: index.object(named: record, as: .record))
            else {
                throw VaultError.notFound(name: record, field: field)
            }
            return value
        }
    }

    /// Sets a field, and makes the record if it is new.
    public func put(_ value: SecretBytes, as field: String, in record: String) throws {
        try put([record: [field: value]])
    }

    /// Sets fields of any number of records, by record and field, in one transaction.
    public func put(_ records: [String: [String: SecretBytes]]) throws {
        try writing { index in
            for (name, fields) in records {
                try fields.keys.forEach(Index.check(name:))
                guard fields.values.allSatisfy({ $0.count <= Self.valueLimit }) else {
                    throw VaultError.invalidArgument(reason: "a field holds at most 1 MiB; add more as a document")
                }
                try index.set(fields, in: index.record(named: name))
            }
        }
    }

    /// The names of a record's fields, in byte order.
    public func fields(in record: String) throws -> [String] {
        try reading { try $0.fields(of: $0.object(named: record, as: .record)) }.sorted { $0.precedes($1) }
    }

    /// All records and documents, in byte order of name.
    public func entries() throws -> [Entry] {
        var entries: [Entry] = []
        try reading { try $0.forEachEntry { entries.append($0) } }
        return entries.sorted { $0.name.precedes($1.name) }
    }

    /// The same, a page at a time. The vault may be used and changed meanwhile.
    package func forEachPage(_ visit: ([Entry]) throws -> Void) throws {
        var sorted = try reading(SortedEntries.init)
        while let page = try reading({ try sorted.nextPage($0) }) { try visit(page) }
    }

    /// Removes a record or a document, on a full disk too.
    public func remove(_ name: String) throws {
        try removing { index in
            guard let object = try index.object(named: name) else {
                throw VaultError.notFound(name: name, field: nil)
            }
            try index.delete(object)
            // A twin that is left answers to every spelling from now on.
            if index.file.header.twins ?? 0 > 0, name.hasOtherSpellings, index.keyring.shelves == Shelf.allCases {
                try index.composeNames()
            }
        }
    }
}
