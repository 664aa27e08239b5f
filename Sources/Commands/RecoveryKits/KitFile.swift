import CommandKit
import KeystoreAPI
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// Reads a kit a line at a time. Only the daemon can tell what a line holds, so damage is passed on as plain text.
package struct KitFile {
    private struct TooLong: Error {}

    let head: KitHead
    let name: String
    private var reader: LineReader
    private var size: KitSize

    package init(_ input: Descriptor) throws {
        name = input.name
        reader = LineReader(input)
        size = KitSize(of: name)
        let status = try input.status()
        try size.check(bytes: status.kind == .regular ? status.size : 0)
        var first = ""
        // Some editors and mailers put blank lines first.
        for _ in 0..<16 where first.isEmpty {
            do {
                first = Self.plain(try reader.next(limit: 1024, tooLong: TooLong())?.text(of: name))
            } catch is TooLong {
                break
            }
        }
        guard let head = KitHead(first) else { throw Self.failure(forHead: first, of: name) }
        self.head = head
    }

    /// Visits the lines that follow the head, as many at a time as one call takes.
    package mutating func forEachPage(_ body: ([String]) throws -> Void) throws {
        var page: [String] = []
        var bytes = 0
        while let line = try nextLine() {
            guard !line.isEmpty else { continue }
            if page.count == Limits.kitLinesInPage || bytes + line.utf8.count > Limits.kitLine {
                try body(page)
                page = []
                bytes = 0
            }
            page.append(line)
            bytes += line.utf8.count
        }
        try body(page)
    }

    private mutating func nextLine() throws -> String? {
        do {
            guard let line = try reader.next(limit: Limits.kitLine, tooLong: TooLong()) else { return nil }
            try size.add(lineOf: line.count)
            return Self.plain(line)
        } catch is TooLong {
            try size.add(lineOf: Limits.kitLine)
            return "?"
        }
    }

    /// JSON takes the result without an escape, so a damaged line is no longer in a call than in its file.
    private static func plain(_ line: SecretBytes?) -> String {
        let bytes = (line?.withoutSurroundingBlanks.disclosed ?? []).map { byte in
            (0x20...0x7E).contains(byte) && byte != UInt8(ascii: "\"") && byte != UInt8(ascii: "\\")
                ? byte : UInt8(ascii: "?")
        }
        return String(decoding: bytes, as: UTF8.self)
    }

    private static func failure(forHead line: String, of name: String) -> any Error {
        let words = line.split(separator: " ")
        guard words.first?.lowercased() == KitHead.magic else {
            return Failure(
                "WrongInput", cause: "\(name) is not a recovery kit",
                nextStep: "Name a file that 'keystorectl recovery export' wrote. For a backup of the store, see "
                    + "'keystorectl recovery restore --help'.")
        }
        guard let version = words.dropFirst().first.flatMap({ Int($0) }), version > KitHead.version else {
            return KeystoreError.kitDamaged
        }
        return Failure(
            "WrongInput", cause: "\(name) is a kit of version \(version), from a newer keystored",
            nextStep: "Install the newer keystored.")
    }
}

/// Holds a kit to its limits, as it is written and as it is read.
struct KitSize {
    private let name: String
    private var bytes: Int = 0
    private var lines: Int = 0

    init(of name: String) { self.name = name }

    mutating func add(lineOf count: Int) throws(Failure) {
        bytes += count + 1
        lines += 1
        try check(bytes: bytes)
    }

    func check(bytes: Int) throws(Failure) {
        guard bytes > Limits.kit || lines > Limits.kitLines else { return }
        throw Failure(
            "WrongInput",
            cause: "\(name) is past a kit's limits of \(Limits.kit >> 30) GiB and \(Limits.kitLines) lines",
            nextStep: "Check that it is the right file, or keep fewer keys and secrets.")
    }
}
