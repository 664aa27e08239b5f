// Stands in for a request to an app's own server.

import Glibc
import OfflineVault

/// The balances in a file with an account and its balance on each line.
func download(_ path: String) -> [String: SecretBytes] {
    guard let file = fopen(path, "r") else { fail("\(path) cannot be opened") }
    defer { fclose(file) }
    var bytes: [UInt8] = []
    while let byte = UInt8(exactly: fgetc(file)) { bytes.append(byte) }
    guard ferror(file) == 0 else { fail("\(path) cannot be read") }
    let text = String(decoding: bytes, as: UTF8.self).drop { $0 == "\u{FEFF}" }
    var balances: [String: SecretBytes] = [:]
    for line in text.split(whereSeparator: \.isNewline) where !line.allSatisfy(\.isWhitespace) {
        let words = line.split(whereSeparator: \.isWhitespace)
        guard words.count == 2 else { fail("each line of \(path) must be an account and its balance") }
        balances[String(words[0])] = SecretBytes(copying: words[1].utf8)
    }
    return balances
}
