import KeystoreText
import SecretMemory
import Testing

private func utf16(_ text: String, isBigEndian: Bool) -> [UInt8] {
    text.utf16.flatMap { withUnsafeBytes(of: isBigEndian ? $0.bigEndian : $0.littleEndian, Array.init) }
}

@Suite struct FileTextTests {
    @Test(arguments: [("a\n", "a"), ("\u{FEFF}a\r\n", "a"), (" a \n\n", " a "), ("\n", ""), ("", "")])
    func dropsOnlyWhatAnEditorAdds(saved: String, meant: String) throws {
        let file = SecretBytes(copying: saved.utf8)
        #expect(file.withoutTextFraming.disclosed == Array(meant.utf8))
        #expect(try file.text(of: "f").withoutTrailingLines.disclosed == Array(meant.utf8))
    }

    @Test func bytesThatAreNotUTF8AreKeptInASecretAndMarkedInAString() throws {
        #expect(try SecretBytes(copying: [0x61, 0xE9]).text(of: "f").disclosed == [0x61, 0xE9])
        #expect(try String(text: [0x61, 0xE9], of: "f") == "a\u{FFFD}")
    }

    @Test func aBinaryValueIsNeverDecoded() {
        #expect(SecretBytes(copying: [0xFF, 0xFE, 0x61, 0]).withoutTextFraming.disclosed == [0xFF, 0xFE, 0x61, 0])
    }

    @Test(arguments: [false, true])
    func utf16IsReadOnlyWhereAllowedAndMarked(isBigEndian: Bool) throws {
        let text = "clé: 鍵 🔑\r\n"
        let marked = utf16("\u{FEFF}" + text, isBigEndian: isBigEndian)
        #expect(try String(text: marked, of: "f", allowsUTF16: true) == text)
        let refused = [(marked, false), (marked + [0x0A], true), (utf16(text, isBigEndian: isBigEndian), true)]
        for (file, isAllowed) in refused {
            let error = #expect(throws: EncodingError.self) { try String(text: file, of: "f", allowsUTF16: isAllowed) }
            #expect(error?.description == "f is in UTF-16")
        }
    }
}
