import CommandKit
import Foundation
import KeystoreJSON
import KeystorePOSIX
import Testing

private func printed(_ pages: [[String]], as form: Listing<String>.Form, finishing: Bool = true) throws -> String {
    let pipe = Pipe()
    var listing = Listing(form, to: Descriptor(borrowing: pipe.fileHandleForWriting.fileDescriptor, name: "a pipe"))
    for page in pages { try listing.add(page) }
    if finishing { try listing.finish() }
    try pipe.fileHandleForWriting.close()
    return String(decoding: pipe.fileHandleForReading.readDataToEndOfFile(), as: UTF8.self)
}

@Test func pagesMakeOneJSONValue() throws {
    let pages = [[], ["a", "\u{202E}"], [], ["c"]]
    #expect(try printed(pages, as: .json(member: nil, element: \.json)) == #"["a","\u202e","c"]"# + "\n")
    #expect(try printed(pages, as: .json(member: "all", element: \.json)) == #"{"all":["a","\u202e","c"]}"# + "\n")
    #expect(try printed([[]], as: .json(member: "all", element: \.json)) == #"{"all":[]}"# + "\n")
}

@Test func aListThatBreaksOffIsNoJSON() throws {
    #expect(try printed([["a"]], as: .json(member: nil, element: \.json), finishing: false) == #"["a""#)
    #expect(try printed([[]], as: .json(member: nil, element: \.json), finishing: false) == "")
}

@Test func pagesShareOneHeadingAndTheirColumns() throws {
    let form = Listing<String>.Form.table(heading: ["A", "B"]) { [$0, "x"] }
    #expect(try printed([["long"], ["s"], ["longer"]], as: form) == "A     B\nlong  x\ns     x\nlonger  x\n")
    #expect(try printed([[]], as: form) == "")
}
