import KeystoreDatabase
import KeystoreJSON

// The fields of one object. Their names are found as those of objects are, so no call but `fields` reads them all.
extension Index {
    func value(of field: String, in object: Object) throws -> SecretBytes? {
        let cipher = try keyring.cipher(of: object)
        return try lookup(of: field, in: object, cipher).map { try value(at: $0, in: object, cipher) }
    }

    func set(_ values: [String: SecretBytes], in object: Object) throws {
        let cipher = try keyring.cipher(of: object)
        for (field, value) in values {
            guard let lookup = try lookup(of: field, in: object, cipher) else {
                try insert(value, as: field, at: cipher.lookup(field.composed), in: object, cipher)
                continue
            }
            try database.execute(
                """
                UPDATE fields SET value = \(cipher.seal(value, object.id, lookup, "field value"))
                    WHERE object = \(object.id) AND lookup = \(lookup)
                """)
        }
    }

    func remove(field: String, from object: Object) throws {
        try lookup(of: field, in: object, keyring.cipher(of: object)).map { try remove(at: $0, from: object) }
    }

    func fields(of object: Object) throws -> [String] {
        let cipher = try keyring.cipher(of: object)
        var names: [String] = []
        try database.forEachRow("SELECT lookup, name FROM fields WHERE object = \(object.id) ORDER BY lookup") {
            names.append(try cipher.open($0.blob(1), object.id, $0.blob(0) ?? [], "field name").text)
        }
        return names
    }

    /// Gives each field the lookup of its name in NFC, unless a twin has that one.
    func composeFields(of object: Object) throws {
        for field in try fields(of: object) where !field.composed.isIdentical(to: field) {
            let cipher = try keyring.cipher(of: object)
            let old = try cipher.lookup(field)
            let new = try cipher.lookup(field.composed)
            guard try !has(new, in: object) else { continue }
            try insert(value(at: old, in: object, cipher), as: field, at: new, in: object, cipher)
            try remove(at: old, from: object)
        }
    }

    /// Puts the fields under `renewed`, which is the same object with another key.
    func moveFields(of object: Object, to renewed: Object) throws {
        let old = try keyring.cipher(of: object)
        let new = try keyring.cipher(of: renewed)
        for field in try fields(of: object) {
            let spelling = try has(old.lookup(field), in: object) ? field : field.composed
            let lookup = try old.lookup(spelling)
            try insert(value(at: lookup, in: object, old), as: field, at: new.lookup(spelling), in: renewed, new)
            try remove(at: lookup, from: object)
        }
    }

    /// Nil if there is no such field.
    private func lookup(of field: String, in object: Object, _ cipher: Cipher) throws -> [UInt8]? {
        for spelling in field.spellings {
            let lookup = try cipher.lookup(spelling)
            if try has(lookup, in: object) { return lookup }
        }
        // A disk that takes nothing has kept `composeFields` from running.
        guard file.header.twins == nil else { return nil }
        return try fields(of: object).first { $0 == field }.map(cipher.lookup)
    }

    private func has(_ lookup: [UInt8], in object: Object) throws -> Bool {
        try database.integer("SELECT 1 FROM fields WHERE object = \(object.id) AND lookup = \(lookup)") != nil
    }

    private func value(at lookup: [UInt8], in object: Object, _ cipher: Cipher) throws -> SecretBytes {
        let rows = try database.rows("SELECT value FROM fields WHERE object = \(object.id) AND lookup = \(lookup)")
        return try cipher.open(rows.first?.blob(0), object.id, lookup, "field value")
    }

    private func insert(
        _ value: SecretBytes, as field: String, at lookup: [UInt8], in object: Object, _ cipher: Cipher
    ) throws {
        try database.execute(
            """
            INSERT INTO fields VALUES (\(object.id), \(lookup),
                \(cipher.seal(SecretBytes(copying: field.utf8), object.id, lookup, "field name")),
                \(cipher.seal(value, object.id, lookup, "field value")))
            """)
    }

    private func remove(at lookup: [UInt8], from object: Object) throws {
        try database.execute("DELETE FROM fields WHERE object = \(object.id) AND lookup = \(lookup)")
    }
}
