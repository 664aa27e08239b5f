import Foundation
import KeystoreJSON
import KeystoreText
import SecretMemory
import TestSupport
import Testing

private func parse(_ bytes: some Collection<UInt8>, maxValues: Int = 10_000) throws(JSONError) -> JSON {
    try JSON(parsing: SecretBytes(copying: bytes), maxValues: maxValues)
}

/// A value as Foundation reads and writes it.
private enum Judged: Codable, Equatable {
    case null
    case bool(Bool)
    case integer(Int)
    case string(String)
    case array([Judged])
    case object([String: Judged])

    init(using random: inout SeededGenerator, depth: Int = 0) {
        func text() -> String {
            let scalars = (0..<random.number(below: 8)).compactMap { _ in
                Unicode.Scalar(random.number(below: [0x30, 0x80, 0x800, 0x110000][random.number(below: 4)]))
            }
            return String(String.UnicodeScalarView(scalars))
        }
        let count = random.number(below: 4)
        switch random.number(below: depth < 3 ? 6 : 4) {
        case 0: self = .null
        case 1: self = .bool(count < 2)
        case 2: self = .integer(Int(truncatingIfNeeded: random.next()) >> random.number(below: 64))
        case 3: self = .string(text())
        case 4: self = .array((0..<count).map { _ in Judged(using: &random, depth: depth + 1) })
        default:
            let members = (0..<count).map { ("\($0)" + text(), Judged(using: &random, depth: depth + 1)) }
            self = .object(Dictionary(uniqueKeysWithValues: members))
        }
    }
}

struct JSONTests {
    @Test func agreesWithFoundationOnRandomValues() throws {
        var random = SeededGenerator(seed: 2)
        for round in 0..<500 {
            let (value, encoder) = (Judged(using: &random), JSONEncoder())
            encoder.outputFormatting = round % 2 == 0 ? [.sortedKeys, .prettyPrinted] : [.sortedKeys]
            let rewritten = try parse(encoder.encode(value)).serialized().disclosed
            #expect(try JSONDecoder().decode(Judged.self, from: Data(rewritten)) == value)
        }
    }

    @Test func mutatedDocumentsAreRefusedOrStayJSON() throws {
        var random = SeededGenerator(seed: 3)
        let original = Array(#"{"a":[1,-2.5e+3,true,false,null],"é":{"b":"x\n\u00e9\ud83d\ude00\\"},"c":[]}"#.utf8)
        var accepted = 0
        for _ in 0..<5000 {
            let document = random.mutation(of: original)
            guard let json = try? parse(document) else { continue }
            accepted += 1
            #expect(try parse(json.text.utf8).text == json.text)
            #expect(throws: Never.self) { try JSONDecoder().decode([String: Ignored].self, from: Data(document)) }
        }
        #expect((100..<2500).contains(accepted))
    }

    private struct Ignored: Decodable {
        init(from decoder: any Decoder) {}
    }

    @Test func boundsDepthAndTheNumberOfValues() throws {
        func nested(_ depth: Int) -> String {
            String(repeating: "[", count: depth) + String(repeating: "]", count: depth)
        }
        #expect(try parse(nested(JSON.maxDepth).utf8).text == nested(JSON.maxDepth))
        for depth in [JSON.maxDepth + 1, 100_000] {
            #expect(throws: JSONError.tooDeep(limit: JSON.maxDepth)) { try parse(nested(depth).utf8) }
        }
        #expect(try parse("[1,2]".utf8, maxValues: 3).text == "[1,2]")
        #expect(throws: JSONError.tooManyValues(limit: 3)) { try parse("[1,2,3]".utf8, maxValues: 3) }
    }

    @Test(arguments: [0, 20])
    func refusesARepeatedNameHoweverItIsSpelled(others: Int) throws {
        let start = "{" + (0..<others).map { "\"\($0)\":0," }.joined()
        #expect(throws: JSONError.self) { try parse((start + #""a":1,"\u0061":2}"#).utf8) }
        #expect(try parse((start + #""\u00e9":1,"e\u0301":2}"#).utf8)["e\u{301}"]?.text == "2")
    }

    @Test(arguments: [
        "", " ", "01", "-", "+1", "1.", ".5", "1e", "0x1", "NaN", "tru", "1 2", "[1,]", "{\"a\":1,}", "{a:1}", "\"a",
        "\"\\", "\"\n\"", #""\x""#, #""\u12""#, #""\ud83d""#, #""\ude00""#, #""\ud83d\u0041""#, #""\ud83d\n""#,
    ])
    func refusesWhatTheGrammarDoesNot(text: String) {
        #expect(throws: JSONError.self) { try parse(text.utf8) }
    }

    @Test(arguments: ["80", "c080", "eda080", "f4908080", "e282"])
    func refusesStringsThatAreNotUTF8(hex: String) throws {
        let document = try [UInt8](hex: "22" + hex + "22")
        #expect(throws: JSONError.self) { try parse(document) }
    }

    @Test func readsEveryEscape() throws {
        let json = try parse(#""\"\\\/\b\f\n\r\t\u0000\uD83D\ude00\udbff\udfff""#.utf8)
        #expect(try String(json: json, .refuseUnknown) == "\"\\/\u{8}\u{C}\n\r\t\0\u{1F600}\u{10FFFF}")
    }

    @Test func neverRoundsANumber() throws {
        for number in [Int.min, 0, Int.max] {
            #expect(try Int(json: parse("\(number)".utf8), .refuseUnknown) == number)
        }
        for text in ["9223372036854775808", "-9223372036854775809", "1.0", "1e2", "1E999"] {
            let json = try parse(text.utf8)
            #expect(json.text == text)
            #expect(throws: JSONError.self) { try Int(json: json, .refuseUnknown) }
        }
    }
}
