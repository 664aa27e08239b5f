import Glibc
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// An account's file, which this value alone may use while it lives. A change is whole or not made, and durable once
/// `write` has returned.
struct StateFile {
    private static let sizeLimit: Int = 1 << 18

    private let path: String
    private let lock: FileLock

    static func exists(for account: String, in folder: String) throws(SystemError) -> Bool {
        try Files.status(of: path(for: account, in: folder)) != nil
    }

    private static func path(for account: String, in folder: String) -> String { "\(folder)/\(account).json" }

    init(for account: String, in folder: String) throws {
        try Files.makeFolder(folder, mode: 0o700)
        path = Self.path(for: account, in: folder)
        lock = try FileLock("\(folder)/\(account).lock", waiting: .seconds(5))
        PendingFile.removeLeftover(of: path)
    }

    func read() throws -> AccountState {
        guard try Files.status(of: path) != nil else { return AccountState() }
        let text = try SecretBytes(readingToEndOf: Descriptor(opening: path), limit: Self.sizeLimit)
        do {
            let json = try JSON(parsing: text.withoutTextFraming, maxValues: 4096)
            if case .integer(let version)? = json["version"], version > AccountState.version {
                throw DeviceBindingError.newerFormat(path: path, version: version)
            }
            return try AccountState(json: json, .refuseUnknown)
        } catch let error as JSONError {
            throw DeviceBindingError.damagedState(path: path, reason: error.description)
        }
    }

    func write(_ state: AccountState) throws(SystemError) {
        guard state.server != nil || !state.aliases.isEmpty else {
            try Files.remove(path)
            return try synchronize()
        }
        let file = try PendingFile(at: path, mode: 0o600)
        try file.descriptor.write(state.line)
        try file.commit()
    }

    /// Makes durable what a write that was stopped at its last step has put in place.
    func synchronize() throws(SystemError) { try Files.synchronize(Files.parent(of: path)) }
}

/// An exclusive lock, held until the value goes or its process ends.
struct FileLock {
    private let file: Descriptor

    init(_ path: String, waiting timeout: Duration) throws {
        do {
            // NFS locks only what is open for writing.
            file = try Descriptor(opening: path, flags: O_RDWR | O_CREAT | O_NOFOLLOW)
        } catch {
            guard error.code == EROFS,
                let readable = try? Descriptor(opening: path, flags: O_RDONLY | O_NOFOLLOW)
            else { throw error }
            file = readable
        }
        guard try file.lock(waiting: timeout) else {
            try Cancellation.check()
            throw DeviceBindingError.busy
        }
    }
}
