import KeystoreDatabase

/// The aliases that start with the bytes of `prefix`, and come after `after` in byte order.
struct AliasRange: Sendable {
    private let prefix: String
    /// Bytes, since a damaged alias may be no text.
    var after: [UInt8]

    init(prefix: String = "", after: String = "") {
        self.prefix = prefix
        self.after = Array(after.utf8)
    }

    /// It has one lower bound, since SQLite seeks to only one and would scan from there to the other.
    var condition: SQL {
        let start: SQL =
            after.lexicographicallyPrecedes(prefix.utf8) ? "alias >= \(prefix)" : "alias > CAST(\(after) AS TEXT)"
        // UTF-8 never has the byte 0xFF. With no prefix there is no end, so that a damaged alias is listed too.
        return prefix.isEmpty ? start : "\(start) AND alias < CAST(\(Array(prefix.utf8) + [0xFF]) AS TEXT)"
    }
}
