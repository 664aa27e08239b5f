import CommandKit
import Glibc
import KeystoreAPI
import KeystoreClient
import KeystorePOSIX
import KeystoreText

/// The default place of a user's kits, where a backup of their home folder finds them. It has one for each store.
package struct KitFolder {
    package let path: String

    /// `data` is the user's `$XDG_DATA_HOME`.
    package init(in data: String) { path = "\(data)/keystored" }

    package func path(of head: KitHead) -> String { "\(path)/\(head.id.hex).kit" }

    /// The latest ones, as many as one call takes. `skipping` is told of each that cannot be read.
    func kits(skipping: (String, any Error) -> Void = { _, _ in }) throws -> [(path: String, head: KitHead)] {
        guard try Files.status(of: path) != nil else { return [] }
        var kits: [(path: String, head: KitHead)] = []
        for name in try Files.list(path) where name.lowercased().hasSuffix(".kit") && !name.hasPrefix(".") {
            do {
                kits.append(("\(path)/\(name)", try open("\(path)/\(name)").head))
            } catch {
                skipping("\(path)/\(name)", error)
            }
        }
        return Array(kits.sorted { $0.head.isLater(than: $1.head) }.prefix(Limits.kitLinesInPage))
    }

    /// The head of this store's kit, if that can be read.
    func head(ofKitFor store: KitHead) -> KitHead? { (try? open(path(of: store)))?.head }

    /// Whether the kit is there, and is just what an export would write now.
    package func isCurrent(_ head: KitHead, in keystore: Keystore) throws -> Bool {
        guard self.head(ofKitFor: head) == head else { return false }
        let file = try Descriptor(opening: path(of: head))
        var isSame = true
        try keystore.export(head) { text in
            isSame = try isSame && file.read(upTo: text.utf8.count).elementsEqual(text.utf8)
        }
        return try isSame && file.read(upTo: 1).isEmpty
    }

    /// Writes the kit. One that the store does not remember may hold what the store lacks, as after an older backup of that
    /// was put back. It is kept under another name, which is returned.
    package func write(_ head: KitHead, from keystore: Keystore) throws -> String? {
        let known = try keystore.recoveryState().exported
        try Files.makeFolder(path, mode: 0o700)
        let output = try Output(path: path(of: head), isSecret: true)
        try keystore.export(head) { try output.descriptor.write($0) }
        var kept: String?
        if let old = self.head(ofKitFor: head), old != head, !known.contains(old) {
            let name = "\(path)/\(old.id.hex)-\(old.changed)-\(old.revision).kit"
            try Files.move(path(of: head), to: name)
            kept = name
        }
        try output.finish()
        return kept
    }

    /// It never waits for a pipe.
    private func open(_ path: String) throws -> KitFile {
        try KitFile(Descriptor(opening: path, flags: O_RDONLY | O_NONBLOCK))
    }
}

extension Keystore {
    /// That of a kit made now.
    package func kitHead() throws(KeystoreError) -> KitHead {
        guard let head = try recoveryState().head else { throw .recoveryCodeNotSet }
        return head
    }

    /// Gives `write` the text of the caller's kit, piece by piece.
    package func export(_ head: KitHead, to write: (String) throws -> Void) throws {
        var size = KitSize(of: "your kit")
        func add(_ lines: [String]) throws {
            for line in lines { try size.add(lineOf: line.utf8.count) }
            try write(lines.map { $0 + "\n" }.joined())
        }
        try add([head.line])
        try forEachPage(of: KitSource(head: head, setAside: nil), add)
    }
}
