import CommandKit
import Foundation
import KeystorePOSIX
import Testing

private func inNewFolder(_ body: (String) throws -> Void) throws {
    let folder = NSTemporaryDirectory() + "/" + UUID().uuidString
    try Files.makeFolder(folder, mode: 0o700)
    defer { try? FileManager.default.removeItem(atPath: folder) }
    try body(folder)
}

private func write(_ text: String, to path: String, isSecret: Bool = false, finishing: Bool = true) throws {
    let output = try Output(path: path, isSecret: isSecret)
    try output.descriptor.write(text)
    if finishing { try output.finish() }
}

@Test func anUnfinishedOutputChangesNothing() throws {
    try inNewFolder { folder in
        try write("old", to: folder + "/a")
        try write("new", to: folder + "/a", finishing: false)
        try write("new", to: folder + "/b", finishing: false)
        #expect(try Files.list(folder) == ["a"])
        #expect(try Files.read(folder + "/a", limit: 10) == Array("old".utf8))
    }
}

@Test func replacingAFileNeverWidensItsMode() throws {
    try inNewFolder { folder in
        try write("secret", to: folder + "/a", isSecret: true)
        try write("public", to: folder + "/a")
        #expect(try Files.status(of: folder + "/a")?.mode == 0o600)
    }
}

@Test func aSymbolicLinkIsWrittenThrough() throws {
    try inNewFolder { folder in
        try write("old", to: folder + "/target")
        try FileManager.default.createSymbolicLink(atPath: folder + "/link", withDestinationPath: "target")
        try write("new", to: folder + "/link")
        #expect(try Files.read(folder + "/target", limit: 10) == Array("new".utf8))
    }
}

@Test func columnsLineUpAroundWideAndEscapedText() {
    let text = Table.text([["鍵", "1"], ["e\u{301}", "2"], ["\n", "3"], ["a last cell widens nothing"]])
    #expect(text == "鍵     1\ne\u{301}      2\n\\u{a}  3\na last cell widens nothing\n")
}
