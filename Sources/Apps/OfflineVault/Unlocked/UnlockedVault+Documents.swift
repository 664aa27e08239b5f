import Cryptography
import JSON
import POSIX
import SealedStream

/// What a vault knows of a document besides its content.
public struct DocumentInfo: Hashable, Sendable {
    /// In bytes.
    public let size: Int
    /// What it was called when it was added, by which a viewer can tell its type.
    public let fileName: String?
}

/// Documents: files of any size, read and written in constant memory. Descriptors stay open.
extension UnlockedVault {
    private static let infoField: String = "info"

    /// Reads `input` to its end. A document of the same name is replaced, under a new key.
    @discardableResult
    public func addDocument(
        _ name: String, from input: Int32, fileName: String? = nil, progress: (Int) -> Void = { _ in }
    ) throws -> DocumentInfo {
        func replaced(in index: Index) throws -> Object? {
            let old: Object? = try index.object(named: name)
            guard old?.kind != .record else { throw VaultError.wrongKind(name: name) }
            return old
        }
        let (object, path): (Object, String) = try reading { index in
            _ = try replaced(in: index)
            let object: Object = try Object(new: .document)
            try Files.makeFolder(index.file.documents, mode: 0o700)
            return (object, index.file.path(ofDocument: object.id))
        }
        var size: Int = 0
        let file: PendingFile = try streaming {
            let file: PendingFile = try PendingFile(at: path, mode: 0o600)
            try SealedStream.seal(from: input, to: file.descriptor.number, key: Self.key(of: object)) { done in
                size = done
                progress(done)
            }
            try file.descriptor.synchronize()
            return file
        }
        // The file is listed as trash until the index names it, so that a crash between the two leaves none behind.
        try writing { try $0.file.putInTrash(object.id) }
        defer { emptyTrash() }
        try writing { index in
            try replaced(in: index).map(index.delete)
            try index.save(object, as: name)
            try index.set([Self.infoField: JSON(["size": size, "fileName": fileName]).serialized()], in: object)
            try index.file.takeFromTrash(object.id)
            try file.commit()
        }
        return DocumentInfo(size: size, fileName: fileName)
    }

    public func info(ofDocument name: String) throws -> DocumentInfo {
        try reading { index in
            let text: SecretBytes? = try index.value(of: Self.infoField, in: index.object(named: name, as: .document))
            var fields: Fields = try Fields(
                JSON(parsing: text ?? SecretBytes(copying: []), maxValues: 16), .ignoreUnknown)
            return try DocumentInfo(size: fields.required("size"), fileName: fields.optional("fileName"))
        }
    }

    /// Writes a whole document. Only authentic chunks are written, but a later one can fail: then discard the output.
    public func readDocument(_ name: String, to output: Int32, progress: (Int) -> Void = { _ in }) throws {
        try withDocument(name) { file, key in
            // This finds a file that was cut before anything is written.
            _ = try SealedStreamReader(file, key: key)
            try SealedStream.unseal(from: file, to: output, key: key, progress: progress)
        }
    }

    /// Reads a range of a document, without the rest.
    public func readDocument(_ name: String, range: Range<Int>) throws -> SecretBytes {
        try withDocument(name) { try SealedStreamReader($0, key: $1).read(range) }
    }

    private func withDocument<Value>(_ name: String, _ work: (Int32, FileKey) throws -> Value) throws -> Value {
        let (file, key): (Descriptor, FileKey) = try reading { index in
            let object: Object = try index.object(named: name, as: .document)
            let path: String = index.file.path(ofDocument: object.id)
            guard try Files.status(of: path) != nil else {
                throw VaultError.damaged(reason: "a document's file is missing")
            }
            return try (Descriptor(opening: path), Self.key(of: object))
        }
        defer { withExtendedLifetime(file) {} }
        return try streaming { try work(file.number, key) }
    }

    private static func key(of object: Object) throws -> FileKey {
        try FileKey(bytes: HKDF.derive(from: object.key, label: "keystored/vault/v1/document"))
    }
}
