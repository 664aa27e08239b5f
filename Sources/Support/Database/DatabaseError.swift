internal import CSQLite

package struct DatabaseError: Error, CustomStringConvertible {
    package enum Kind: Sendable {
        /// The file is not the database that was written.
        case damaged
        case diskFull
        /// The file cannot be opened or written.
        case denied
        /// Another process holds it.
        case busy
        case other
    }

    package let kind: Kind
    package let description: String

    package init(_ kind: Kind, _ description: String) { (self.kind, self.description) = (kind, description) }

    init(code: Int32, message: String) {
        description = message
        kind =
            switch code & 0xFF {
            // Every statement is a literal, so a plain error means that the schema is not the one expected.
            case SQLITE_CORRUPT, SQLITE_NOTADB, SQLITE_ERROR: .damaged
            case SQLITE_FULL: .diskFull
            case SQLITE_READONLY, SQLITE_PERM, SQLITE_CANTOPEN: .denied
            case SQLITE_BUSY, SQLITE_LOCKED: .busy
            default: .other
            }
    }
}
