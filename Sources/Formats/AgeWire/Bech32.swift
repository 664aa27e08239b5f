/// Bech32 (BIP 173) as age uses it, without a limit on length. Not for secrets.
package enum Bech32 {
    private static let alphabet: [UInt8] = Array("qpzry9x8gf2tvdw0s3jn54khce6mua7l".utf8)
    private static let generator: [UInt32] = [0x3B6A_57B2, 0x2650_8E6D, 0x1EA1_19FA, 0x3D42_33DD, 0x2A14_62B3]
    private static let checksumSize: Int = 6

    /// In lower case, as `prefix` must be.
    package static func text(_ bytes: [UInt8], prefix: String) -> String {
        let groups = regroup(bytes, from: 8, to: 5)
        let checksum = remainder(of: prefix, groups + [UInt8](repeating: 0, count: checksumSize)) ^ 1
        let all = groups + (0..<checksumSize).reversed().map { UInt8(checksum >> (5 * $0) & 31) }
        return prefix + "1" + String(decoding: all.map { alphabet[Int($0)] }, as: UTF8.self)
    }

    /// Nil unless `text` is just what `text(_:prefix:)` gives, or that in capitals.
    package static func bytes(in text: String, prefix: String) -> [UInt8]? {
        let groups = text.lowercased().utf8.dropFirst(prefix.utf8.count + 1).dropLast(checksumSize)
            .compactMap { alphabet.firstIndex(of: $0).map(UInt8.init) }
        let bytes = Array(regroup(groups, from: 5, to: 8).prefix(groups.count * 5 / 8))
        let canonical = self.text(bytes, prefix: prefix)
        return [canonical, canonical.uppercased()].contains { $0.utf8.elementsEqual(text.utf8) } ? bytes : nil
    }

    /// The last group is filled up with zeros.
    private static func regroup(_ groups: [UInt8], from size: Int, to newSize: Int) -> [UInt8] {
        let bits = groups.flatMap { group in (0..<size).reversed().map { group >> $0 & 1 } }
        return stride(from: 0, to: bits.count, by: newSize).map { start in
            (start..<start + newSize).reduce(0) { $0 << 1 | ($1 < bits.count ? bits[$1] : 0) }
        }
    }

    private static func remainder(of prefix: String, _ groups: [UInt8]) -> UInt32 {
        let values: [UInt8] = prefix.utf8.map { $0 >> 5 } + [0] + prefix.utf8.map { $0 & 31 } + groups
        return values.reduce(1) { sum, value in
            var next = (sum & 0x1FF_FFFF) << 5 ^ UInt32(value)
            for bit in generator.indices where sum >> (25 + bit) & 1 == 1 { next ^= generator[bit] }
            return next
        }
    }
}
