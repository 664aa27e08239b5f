import Foundation
import KeystorePOSIX
import SecretMemory
import TestSupport
import Testing

@testable import CommandKit

private func secret(inFileOf bytes: [UInt8]) throws -> [UInt8] {
    let folder = try TemporaryFolder()
    defer { withExtendedLifetime(folder) {} }
    try Data(bytes).write(to: URL(fileURLWithPath: folder.path + "/secret"))
    return try SecretSource.secret(in: .input(path: folder.path + "/secret")).disclosed
}

struct SecretSourceTests {
    @Test(arguments: [" a b ", " a b \n", " a b \r\n", "\u{FEFF} a b \r\n", " a b \n\n", " a b \r\n \t\r\n\r\n "])
    func dropsAnEditorsFramingAndKeepsBlanks(text: String) throws {
        #expect(try secret(inFileOf: Array(text.utf8)) == Array(" a b ".utf8))
    }

    @Test(arguments: ["", "\r\n", "\n\n", "a\n\nb\n", "a\nb", "a\0b\0", String(repeating: "a", count: 4097)])
    func refusesWhatNobodyCouldType(text: String) {
        #expect(throws: SecretSource.Unusable.self) { try secret(inFileOf: Array(text.utf8)) }
    }

    @Test func refusesALineThatTheTerminalMayHaveCut() throws {
        func line(_ count: Int) -> SecretBytes { SecretBytes(copying: repeatElement(UInt8(ascii: "x"), count: count)) }
        #expect(try Terminal.whole(line(4094), orPipeInto: "tool") == line(4094))
        #expect(throws: UsageError.self) { try Terminal.whole(line(4095), orPipeInto: "tool") }
    }

    @Test func standardInputServesOnePurpose() throws {
        let options = ["a", "b"].map { Option($0, value: "FILE", summary: "") }
        func check(_ given: [String: String], data: [String]) throws {
            try Invocation(programName: "tool", path: [], options: given.mapValues { [$0] }, arguments: [:])
                .checkStandardInput(secrets: options, data: data)
        }
        try check(["a": "-", "b": "file"], data: ["file"])
        try check(["a": "file"], data: ["-"])
        #expect(throws: UsageError.self) { try check(["a": "-", "b": "/dev/stdin"], data: []) }
        #expect(throws: UsageError.self) { try check(["b": "-"], data: ["-"]) }
    }
}
