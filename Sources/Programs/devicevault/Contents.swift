import CommandKit
import KeystoreJSON
import KeystorePOSIX
import OfflineVault

/// The work on an unlocked vault that single commands and the shell share.
struct Contents {
    /// The most that is read at a time, and that a terminal is shown.
    private static let pieceSize: Int = 1 << 20
    private static let pageLength: Int = 500

    let vault: UnlockedVault
    let context: Context

    /// Unlocks.
    init(_ context: Context) throws {
        vault = try context.unlock()
        self.context = context
    }

    func get(_ field: String, in record: String, to output: Descriptor, endingLine: Bool = false) throws {
        let value = try vault.get(field, in: record)
        guard !context.wantsJSON else {
            return try output.write(SecretBytes(joining: JSON(["value": value]).serialized(), Array("\n".utf8)))
        }
        try write(value, to: output, endingLine: endingLine)
    }

    /// All entries, or what is known of one.
    func list(_ name: String?) throws {
        guard let name else {
            var listing: Listing<Entry> = Listing(
                context.wantsJSON
                    ? .json(member: "entries") { JSON(["name": $0.name, "kind": $0.kind.rawValue]) }
                    : .table(heading: []) { [$0.kind.rawValue, $0.name] })
            try vault.forEachPage { try listing.add($0) }
            return try listing.finish()
        }
        do {
            let fields = try vault.fields(in: name)
            var listing: Listing<String> = Listing(
                context.wantsJSON ? .json(member: "fields", element: \.json) : .table(heading: []) { [$0] })
            for start in stride(from: 0, to: fields.count, by: Self.pageLength) {
                try listing.add(Array(fields[start...].prefix(Self.pageLength)))
            }
            try listing.finish()
        } catch VaultError.wrongKind {
            let info = try vault.info(ofDocument: name)
            try context.report(
                Self.json(info), rows: [["Size", "\(info.size) bytes"], ["File name", info.fileName ?? "none"]])
        }
    }

    func add(_ input: Descriptor, at path: String, as name: String) throws {
        let fileName = path == "-" ? nil : Files.name(of: path)
        let info = try ProgressLine.during("Adding", reading: input) {
            try vault.addDocument(name, from: input.number, fileName: fileName, progress: $0)
        }
        withExtendedLifetime(input) {}
        try context.report(Self.json(info))
    }

    func cat(_ name: String, offset: Int? = nil, length: Int? = nil, to output: Descriptor) throws {
        try vault.withDocument(name) { try cat($0, offset: offset, length: length, to: output) }
    }

    func cat(_ document: OpenDocument, offset: Int? = nil, length: Int? = nil, to output: Descriptor) throws {
        defer { withExtendedLifetime(output) {} }
        let size = document.info.size
        let start = offset ?? 0
        guard start <= size, length ?? 0 <= size - start else {
            throw VaultError.invalidArgument(reason: "that range reaches past the document's \(size) bytes")
        }
        let range = start..<(length.map { start + $0 } ?? size)
        if output.isTerminal {
            guard range.count <= Self.pieceSize else { throw Failure.binaryOutput("that is more than 1 MiB") }
            return try write(document.read(range), to: output, endingLine: false)
        }
        try ProgressLine.during("Reading", total: range.count) { progress in
            guard range.count < size else { return try document.write(to: output.number, progress: progress) }
            for piece in stride(from: start, to: range.upperBound, by: Self.pieceSize) {
                try vault.write(document.read((piece..<piece + Self.pieceSize).clamped(to: range)), to: output)
                progress(piece - start)
            }
        }
    }

    /// A number of bytes, as it is typed.
    static func count(_ text: String) -> Int? { Int(text).flatMap { $0 < 0 ? nil : $0 } }

    private func write(_ bytes: SecretBytes, to output: Descriptor, endingLine: Bool) throws {
        guard !output.isTerminal || bytes.isPlainText else { throw Failure.binaryOutput("that is not plain text") }
        try vault.write(bytes, to: output)
        if endingLine || output.isTerminal, bytes.withBytes({ $0.last != UInt8(ascii: "\n") }) {
            try output.write("\n")
        }
    }

    private static func json(_ info: DocumentInfo) -> JSON { JSON(["size": info.size, "fileName": info.fileName]) }
}
