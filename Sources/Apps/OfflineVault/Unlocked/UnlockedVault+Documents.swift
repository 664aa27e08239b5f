import Glibc
import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import SealedStream

/// What a vault knows of a document besides its content.
public struct DocumentInfo: Codable, Hashable, Sendable {
    /// In bytes.
    public let size: Int
    /// What it was called when it was added, by which a viewer can tell its type.
    public let fileName: String?
}

/// One version of a document, whatever becomes of its name meanwhile, until the vault locks.
public struct OpenDocument: Sendable {
    fileprivate static let purpose: String = "key of an open document"

    /// This version's size and file name.
    public let info: DocumentInfo
    fileprivate let vault: UnlockedVault
    /// Calls take turns, since they move its position.
    fileprivate let file: Guarded<Descriptor>
    /// Under the vault's keys, so that it is of no use once those are wiped.
    fileprivate let wrappedKey: [UInt8]

    /// Writes all of it. Only authentic chunks are written, but a later one can fail: then discard the output.
    public func write(to output: Int32, progress: (Int) -> Void = { _ in }) throws {
        let output = Descriptor(borrowing: output, name: "the output")
        try fromStart { file, key in
            // This finds a file that was cut before anything is written.
            _ = try SealedStreamReader(file.number, key: key)
            try Relay.run { relay in
                try SealedStream.unseal(from: file, key: key, progress: progress) { chunk throws(SystemError) in
                    try relay.carry { try vault.write(chunk, to: output) }
                }
            }
        }
    }

    /// Reads a range, without the rest.
    public func read(_ range: Range<Int>) throws -> SecretBytes {
        let bytes = try fromStart { file, key in
            try vault.whileBusy { try SealedStreamReader(file.number, key: key).read(range) }
        }
        try vault.noteProgress()
        return bytes
    }

    private func fromStart<Value>(_ work: (Descriptor, FileKey) throws -> Value) throws -> Value {
        defer { withExtendedLifetime(file) {} }
        let key = try vault.reading { try $0.keyring.cipher(of: .general).open(wrappedKey, [], [], Self.purpose) }
        return try VaultError.translating {
            try file.withLock { file in
                try systemCall("rewind \(file.name)") { lseek(file.number, 0, SEEK_SET) }
                return try work(file, FileKey(bytes: key))
            }
        }
    }
}

/// Takes any error out through a sealed stream's callback, which can throw only a `SystemError`.
private struct Relay {
    private var failure: (any Error)?

    static func run(_ work: (inout Relay) throws -> Void) throws {
        var relay = Relay()
        do {
            try work(&relay)
        } catch {
            throw relay.failure ?? error
        }
    }

    mutating func carry<Value>(_ work: () throws -> Value) throws(SystemError) -> Value {
        do {
            return try work()
        } catch {
            failure = error
            throw SystemError("go on", code: ECANCELED)
        }
    }
}

/// Documents: files of any size, read and written in constant memory. Descriptors stay open.
///
/// A lock ends a call that is under way, which then throws. A document that was being added is not kept.
extension UnlockedVault {
    private static let infoField: String = "info"

    /// Reads `input` to its end. A document of the same name is replaced, under a new key.
    @discardableResult
    public func addDocument(
        _ name: String, from input: Int32, fileName: String? = nil, progress: (Int) -> Void = { _ in }
    ) throws -> DocumentInfo {
        func checkKind(in index: Index) throws {
            guard try index.object(named: name)?.kind != .record else { throw VaultError.wrongKind(name: name) }
        }
        let (object, path) = try reading { index in
            try checkKind(in: index)
            let object = try Object(new: .document)
            try Files.makeFolder(index.file.documents, mode: 0o700)
            return (object, index.file.path(ofDocument: object.id))
        }
        var size = 0
        let input = Descriptor(borrowing: input, name: "the input")
        let file = try VaultError.translating {
            let file = try PendingFile(at: path, mode: 0o600)
            try Relay.run { relay in
                try SealedStream.seal(to: file.descriptor, key: Self.key(of: object)) { done in
                    size = done
                    progress(done)
                } fill: { buffer throws(SystemError) in
                    try relay.carry { try fill(buffer, from: input) }
                }
            }
            try whileBusy(file.descriptor.synchronize)
            return file
        }
        // The file is listed as trash until the index names it, so that a crash between the two leaves none behind.
        try writing { try $0.file.putInTrash(object.id) }
        defer { emptyTrash() }
        try writing { index in
            try checkKind(in: index)
            try index.replace(named: name, with: object)
            try index.set([Self.infoField: JSON(["size": size, "fileName": fileName]).serialized()], in: object)
            try index.file.takeFromTrash(object.id)
            try file.commit()
        }
        return DocumentInfo(size: size, fileName: fileName)
    }

    /// Describes a document, and reads none of it.
    public func info(ofDocument name: String) throws -> DocumentInfo {
        try reading { try Self.info(of: $0.object(named: name, as: .document), in: $0) }
    }

    /// Writes a whole document. Only authentic chunks are written, but a later one can fail: then discard the output.
    public func readDocument(_ name: String, to output: Int32, progress: (Int) -> Void = { _ in }) throws {
        try withDocument(name) { try $0.write(to: output, progress: progress) }
    }

    /// Reads a range of a document, without the rest. For several ranges of one version, use `withDocument`.
    public func readDocument(_ name: String, range: Range<Int>) throws -> SecretBytes {
        try withDocument(name) { try $0.read(range) }
    }

    /// Lends `work` the document as it is now. Do not keep it beyond the call.
    @_disfavoredOverload
    public func withDocument<Value>(_ name: String, _ work: (OpenDocument) throws -> Value) throws -> Value {
        try work(document(named: name))
    }

    func document(named name: String) throws -> OpenDocument {
        try reading { index in
            let object = try index.object(named: name, as: .document)
            let path = index.file.path(ofDocument: object.id)
            guard try Files.status(of: path) != nil else {
                throw VaultError.damaged(reason: "a document's file is missing")
            }
            return try OpenDocument(
                info: Self.info(of: object, in: index), vault: self, file: Guarded(Descriptor(opening: path)),
                wrappedKey: index.keyring.cipher(of: .general).seal(
                    Self.key(of: object).bytes, [], [], OpenDocument.purpose))
        }
    }

    private static func info(of object: Object, in index: Index) throws -> DocumentInfo {
        let text = try index.value(of: infoField, in: object)
        var fields = try Fields(JSON(parsing: text ?? SecretBytes(copying: []), maxValues: 16), .ignoreUnknown)
        return try DocumentInfo(size: fields.required("size"), fileName: fields.optional("fileName"))
    }

    private static func key(of object: Object) throws -> FileKey {
        try FileKey(bytes: HKDF.derive(from: object.key, label: "keystored/vault/v1/document"))
    }
}
