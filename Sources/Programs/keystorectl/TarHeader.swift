/// The header of one regular file in a POSIX ustar archive, with mode 0600 and owned by root.
struct TarHeader {
    private static let blockSize: Int = 512
    /// What eleven octal digits hold.
    private static let largestNumber: Int = (1 << 33) - 1
    /// What ends an archive.
    static let trailer: [UInt8] = [UInt8](repeating: 0, count: 2 * blockSize)

    private(set) var bytes: [UInt8] = [UInt8](repeating: 0, count: blockSize)
    /// What follows the file's content, to fill its last block.
    let padding: [UInt8]

    /// Nil if the name or the size does not fit.
    init?(name: String, size: Int, modified: Int) {
        guard (1...100).contains(name.utf8.count), (0...Self.largestNumber).contains(size) else { return nil }
        padding = [UInt8](repeating: 0, count: (Self.blockSize - size % Self.blockSize) % Self.blockSize)
        put(name, at: 0)
        put(0o600, digits: 7, at: 100)
        put(0, digits: 7, at: 108)  // uid
        put(0, digits: 7, at: 116)  // gid
        put(size, digits: 11, at: 124)
        put(min(max(modified, 0), Self.largestNumber), digits: 11, at: 136)
        put("0", at: 156)  // a regular file
        put("ustar\u{0}00", at: 257)
        // The checksum counts its own field as blanks.
        put(String(repeating: " ", count: 8), at: 148)
        put(bytes.reduce(0) { $0 + Int($1) }, digits: 6, at: 148)
    }

    private mutating func put(_ number: Int, digits: Int, at offset: Int) {
        let octal = String(number, radix: 8)
        put(String(repeating: "0", count: digits - octal.count) + octal + "\u{0}", at: offset)
    }

    private mutating func put(_ text: String, at offset: Int) {
        bytes.replaceSubrange(offset..<offset + text.utf8.count, with: text.utf8)
    }
}
