import CommandKit
import KeystoreJSON
import KeystorePOSIX
import SecretMemory

/// A line typed at `devicevault shell`. It may hold a secret, so it is split without becoming a `String`.
enum ShellLine {
    /// Blanks separate words, except between single or double quotes. Nothing else is special.
    static func words(of line: SecretBytes) throws(UsageError) -> [SecretBytes] {
        var words: [SecretBytes] = []
        var word = SecretBuffer()
        var isInWord = false
        var quote: UInt8?
        for index in 0...line.count {
            let byte = index < line.count ? line.withBytes { $0[index] } : UInt8(ascii: " ")
            if quote == nil, " \t".utf8.contains(byte) {
                guard isInWord else { continue }
                words.append(word.finish())
                word = SecretBuffer()
                isInWord = false
                continue
            }
            isInWord = true
            if byte == quote {
                quote = nil
            } else if quote == nil, "'\"".utf8.contains(byte) {
                quote = byte
            } else {
                word.append(byte)
            }
        }
        guard quote == nil else { throw UsageError("a quote is not closed", nextStep: "Type the line again.") }
        return words
    }

    /// For a word that is no secret.
    static func text(_ word: SecretBytes) throws(UsageError) -> String {
        guard word.isUTF8, !word.withBytes({ $0.contains(0) }) else {
            throw UsageError("a name is not UTF-8 text", nextStep: "Type the line again.")
        }
        return word.withBytes { String(decoding: $0, as: UTF8.self) }
    }
}
