import CommandKit
import KeystorePOSIX
import KeystoreText

/// A file of the user's configuration. Lines are only ever added to its end.
struct UserFile {
    private static let sizeLimit: Int = 16 << 20

    let path: String

    var isRegular: Bool { (try? Files.status(of: path))?.kind == .regular }

    /// Its lines, without comments and surrounding blanks. None if there is no file.
    func settings() throws(SystemError) -> [String] {
        String(decoding: try content() ?? [], as: UTF8.self).split(whereSeparator: \.isNewline)
            .map { String($0).withoutLeadingMarks.withoutSurroundingBlanks }.filter { !$0.hasPrefix("#") }
    }

    func mentions(_ text: String) throws(SystemError) -> Bool { try settings().contains { $0.has(text) } }

    func adding(_ lines: [String]) -> Change {
        Change(["Add to \(path):"] + lines.map { "  " + $0 }) { try add(lines) }
    }

    /// The file changes whole or not at all. It keeps its mode, and a symbolic link to it stays one.
    func add(_ lines: [String]) throws {
        let old = try content()
        try Files.makeFolder(Files.parent(of: path), mode: 0o700)
        // ssh refuses a configuration that others can write.
        let output = try Output(path: path, isSecret: old == nil)
        let gap = old?.last.map { $0 == UInt8(ascii: "\n") ? "\n" : "\n\n" } ?? ""
        try output.descriptor.write(old ?? [])
        try output.descriptor.write(gap + (["# Added by keystorectl setup."] + lines).map { $0 + "\n" }.joined())
        try output.finish()
    }

    private func content() throws(SystemError) -> [UInt8]? {
        try Files.status(of: path) == nil ? nil : Files.read(path, limit: Self.sizeLimit)
    }
}

extension String {
    func has(_ part: String) -> Bool { utf8.indices.contains { utf8[$0...].starts(with: part.utf8) } }

    /// Whether it means itself, unquoted, to a shell, to ssh and to systemd.
    var isPlainPath: Bool {
        hasPrefix("/") && allSatisfy { $0.isASCII && ($0.isLetter || $0.isNumber || "/._-+@".contains($0)) }
    }
}
