import KeystoreCryptography

/// A record's identity, for life. The cache, approvals, guards and guess locks hang on it. It leaves the daemon only
/// inside a sealed copy.
///
/// A new record's is random, so it is known before the record is stored, and one that is deleted and made again has another.
/// Only a restored key's is derived. The protocol's `Key.id` would not do: two imports of one key share that.
struct RecordID: Hashable, Sendable {
    static let size: Int = 16

    let bytes: [UInt8]

    static func random() throws -> RecordID { RecordID(bytes: try Random.bytes(size)) }

    func hash(into hasher: inout Hasher) { bytes.withUnsafeBytes { hasher.combine(bytes: $0) } }
}
