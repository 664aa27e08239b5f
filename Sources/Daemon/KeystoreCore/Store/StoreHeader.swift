import KeystoreAPI
import KeystoreCryptography
import KeystoreDatabase
import KeystorePOSIX

/// What says that a file is a store: its format's version, and its tie to a backend.
struct StoreHeader {
    /// "kstd".
    private static let applicationID: Int = 0x6B73_7464

    /// SQLite's `user_version`. Anyone can set that, so it counts only once `check` has passed.
    let version: Int
    let backend: BackendKind
    /// What `Backend.open` needs.
    let binding: [UInt8]
    private let tag: [UInt8]

    init(readingFrom database: SQLite, at path: String) throws {
        guard try database.integer("PRAGMA application_id") == Self.applicationID,
            let version = try database.integer("PRAGMA user_version"), version >= 1
        else { throw Problem.damaged("\(path) is not a keystored store") }
        guard version <= Migration.latest else {
            throw KeystoreError.backendUnavailable(
                reason: "The store has format \(version), from a newer keystored; this one reads up to format "
                    + "\(Migration.latest). Install the newer keystored again.")
        }
        let rows = try database.rows("SELECT backend, binding, tag, checksum FROM store LIMIT 2")
        // The tag cannot be checked without the device key. The checksum keeps damage from being blamed on the TPM.
        guard rows.count == 1, let backend = BackendKind.allCases.first(where: { $0.rawValue == rows[0].text(0) }),
            let binding = rows[0].blob(1), let tag = rows[0].blob(2),
            try HashFunction.sha256.hash(binding) == rows[0].blob(3)
        else { throw Problem.damaged("its header is unreadable") }
        self.version = version
        self.backend = backend
        self.binding = binding
        self.tag = tag
    }

    /// Writes the header of the latest format, in place of any other.
    static func write(to database: SQLite, backend: BackendKind, binding: [UInt8], _ key: DeviceKey) throws {
        let checksum = try HashFunction.sha256.hash(binding)
        let tag = try tag(ofVersion: Migration.latest, backend, binding, key)
        try database.execute("PRAGMA application_id = \(constant: applicationID)")
        try database.execute("PRAGMA user_version = \(constant: Migration.latest)")
        try database.execute("DELETE FROM store")
        try database.execute("INSERT INTO store VALUES (\(backend.rawValue), \(binding), \(checksum), \(tag))")
    }

    /// Checks that `key` is this store's, and that `version` is the true one.
    func check(_ key: DeviceKey) throws {
        let tagged = try (1...Migration.latest).first {
            try Self.tag(ofVersion: $0, backend, binding, key).equalsInConstantTime(tag)
        }
        guard let tagged else {
            throw KeystoreError.backendUnavailable(
                reason: "The device key does not match the store: one of them is damaged, or belongs to another store. "
                    + "In a credential, stray blanks and the encoding count. "
                    + "Restore both from one backup, or \(Problem.startAgain)")
        }
        guard tagged == version else { throw Problem.damaged("it says format \(version), and has format \(tagged)") }
    }

    /// Format 1's tag does not cover the version. No other format's has that form, so it too stands for one version.
    private static func tag(ofVersion version: Int, _ backend: BackendKind, _ binding: [UInt8], _ key: DeviceKey) throws
        -> [UInt8]
    {
        let name = Array(backend.rawValue.utf8)
        return try version == 1
            ? key.tag("store", name, binding) : key.tag("store", name, binding, Int64(version).bigEndianBytes)
    }
}
