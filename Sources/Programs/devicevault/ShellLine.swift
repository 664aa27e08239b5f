import CommandKit
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import OfflineVault
import SecretMemory

/// A line typed at `devicevault shell`. It may hold a secret, so it is split without becoming a `String`.
enum ShellLine {
    /// Blanks separate words, except between single or double quotes. Nothing else is special.
    ///
    /// It gives at most `limit` words, and looks no further.
    static func words(of line: SecretBytes, limit: Int) throws(UsageError) -> [SecretBytes] {
        var words: [SecretBytes] = []
        var rest = line
        while words.count < limit {
            rest = rest.slice(rest.length(while: isBlank)..<rest.count)
            guard !rest.isEmpty else { break }
            var word = SecretBuffer()
            while let first = rest.withBytes({ $0.first }), !isBlank(first) {
                let skipped = isQuote(first) ? 1 : 0
                rest = rest.slice(skipped..<rest.count)
                guard
                    let end = isQuote(first)
                        ? rest.offset(of: first) : rest.length(while: { !isBlank($0) && !isQuote($0) })
                else { throw UsageError("a quote is not closed", nextStep: "Type the line again.") }
                word.append(rest.slice(0..<end))
                rest = rest.slice(end + skipped..<rest.count)
            }
            words.append(word.finish())
        }
        return words
    }

    private static func isBlank(_ byte: UInt8) -> Bool { byte == 0x20 || byte == 0x09 }
    private static func isQuote(_ byte: UInt8) -> Bool { byte == 0x22 || byte == 0x27 }

    /// For a word that is no secret.
    static func text(_ word: SecretBytes) throws(UsageError) -> String {
        guard word.isUTF8, !word.withBytes({ $0.contains(0) }) else {
            throw UsageError("a name is not UTF-8 text", nextStep: "Type the line again.")
        }
        return word.withBytes { String(decoding: $0, as: UTF8.self) }
    }
}

extension SecretBytes {
    /// How many bytes at its start pass the test.
    fileprivate func length(while test: (UInt8) -> Bool) -> Int {
        withBytes { bytes in
            var length = 0
            while length < bytes.count, test(bytes[length]) { length += 1 }
            return length
        }
    }
}
