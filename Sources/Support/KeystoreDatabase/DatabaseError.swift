internal import CKeystoreSQLite
import Glibc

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

    package init(_ kind: Kind, _ description: String) {
        self.kind = kind
        self.description = description
    }

    /// `cause` is `errno`. SQLite knows a full disk only by `ENOSPC` from a write, and calls the rest an I/O error.
    init(code: Int32, message: String, cause: Int32 = 0) {
        if code & 0xFF == SQLITE_IOERR, [ENOSPC, EDQUOT, EFBIG, EROFS].contains(cause) {
            kind = cause == EROFS ? .denied : .diskFull
            description = strerror(cause).map { String(cString: $0) } ?? message
            return
        }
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
