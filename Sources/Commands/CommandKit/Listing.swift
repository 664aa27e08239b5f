import KeystoreJSON
import KeystorePOSIX

/// Prints a list a page at a time, as a table or as one line of JSON, so that no more than a page is ever held.
///
/// Nothing is printed before the first item. A list that fails later lacks its closing bracket, so no parser takes it
/// for the whole.
package struct Listing<Item> {
    package enum Form {
        case table(heading: [String], row: (Item) -> [String])
        /// An array, or with `member` an object whose one member is that array.
        case json(member: String?, element: (Item) -> JSON)
    }

    package private(set) var isEmpty: Bool = true
    private let form: Form
    private let output: Descriptor
    private var table: Table = Table()

    package init(_ form: Form, to output: Descriptor = .standardOutput) {
        self.form = form
        self.output = output
    }

    package mutating func add(_ page: [Item]) throws(SystemError) {
        guard !page.isEmpty else { return }
        switch form {
        case .table(let heading, let row):
            try output.write(table.lines((isEmpty ? [heading] : []) + page.map(row)))
        case .json(let member, let element):
            let elements = page.map { element($0).line.dropLast() }.joined(separator: ",")
            try output.write((isEmpty ? Self.opening(member) : ",") + elements)
        }
        isEmpty = false
    }

    package func finish() throws(SystemError) {
        guard case .json(let member, _) = form else { return }
        try output.write((isEmpty ? Self.opening(member) : "") + (member == nil ? "]\n" : "]}\n"))
    }

    private static func opening(_ member: String?) -> String { member.map { "{\($0.json.text):[" } ?? "[" }
}
