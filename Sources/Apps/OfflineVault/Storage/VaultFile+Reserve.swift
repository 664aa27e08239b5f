import Glibc
import KeystoreDatabase
import KeystorePOSIX

// A removal needs room for its journal, which holds every page that it erases. So that it works on a full disk, a file
// of zeros keeps that room.
extension VaultFile {
    /// Enough for a record with one field of the largest size, and the pages around it.
    private static let largestReserve: Int = 1280 << 10
    /// A journal adds a header, and 8 bytes to each page.
    private static let journalOverhead: Int = 8 << 10

    private var reserve: String { "\(folder)/vault.db-reserve" }

    /// Call it last inside `writing`.
    func keepReserve() throws {
        let size = try database.integer("PRAGMA page_count") ?? 0
        let wanted = try size * (database.integer("PRAGMA page_size") ?? 0) + Self.journalOverhead
        let file = try Descriptor(opening: reserve, flags: O_RDWR | O_CREAT | O_NOFOLLOW)
        defer { withExtendedLifetime(file) {} }
        try systemCall("keep room for removals in \(reserve)") {
            errno = posix_fallocate(file.number, 0, min(wanted, Self.largestReserve))
            return errno == 0 ? 0 : -1
        }
    }

    /// Makes it if it is missing and the disk allows.
    func restoreReserve() {
        guard (try? Files.status(of: reserve))?.size ?? 0 == 0 else { return }
        try? writing { if header.stage == .ready { try keepReserve() } }
    }

    func releaseReserve() throws { try Files.remove(reserve) }
}
