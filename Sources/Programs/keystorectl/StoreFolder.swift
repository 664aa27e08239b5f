import CommandKit
import Glibc
import KeystorePOSIX

/// Keeps outputs out of a daemon's state folder. The daemon does not say where that is, and may not have been started
/// yet, so the folder is known by its database.
enum StoreFolder {
    static let database: String = "keystore.db"

    static func checkOutputs(of invocation: Invocation) throws(UsageError) {
        for destination in invocation.destinations {
            // Only a store that is in use claims the folders below it: a backup may lie unpacked in a home folder.
            for (level, folder) in destination.folders.enumerated()
            where holdsStore(folder) && (level == 0 || (try? Files.status(of: "\(folder)/\(database)-wal")) != nil) {
                try destination.keepOut(of: folder, holding: "a keystore")
            }
        }
    }

    /// A file that another user has put in a shared folder does not count.
    private static func holdsStore(_ folder: String) -> Bool {
        guard let file = try? Descriptor(opening: "\(folder)/\(database)", flags: O_RDONLY | O_NONBLOCK),
            let owner = try? file.status().owner, let place = try? Files.status(of: folder),
            owner == place.owner || place.mode & S_IWOTH == 0
        else { return false }
        let magic = Array("SQLite format 3".utf8)
        return (try? file.read(upTo: magic.count, at: 0)) == magic
    }
}
