internal import CYAML
import KeystorePOSIX
import KeystoreText

/// A place in a YAML file.
struct YAMLNode {
    private final class Document {
        let path: String
        let tree: UnsafeMutablePointer<yaml_document_t> = .allocate(capacity: 1)

        init(path: String) {
            self.path = path
            tree.initialize(to: yaml_document_t())
        }

        deinit {
            yaml_document_delete(tree)
            tree.deallocate()
        }
    }

    private let document: Document
    private let node: yaml_node_t

    /// Nil for a file without content.
    init?(file path: String) throws {
        let text = try YAMLText(file: path)
        func load(with parser: UnsafeMutablePointer<yaml_parser_t>) throws(SetupError) -> Document {
            let document = Document(path: path)
            guard yaml_parser_load(parser, document.tree) != 1 else { return document }
            // Of a character that it refuses, libyaml gives only the offset.
            let isOffset = parser.pointee.error == YAML_READER_ERROR
            throw text.fault(
                parser.pointee.problem.map { String(cString: $0) } ?? "not YAML",
                inLine: isOffset ? text.line(at: parser.pointee.problem_offset) : parser.pointee.problem_mark.line)
        }
        guard !text.utf8.isEmpty else { return nil }
        try YAMLShape.check(text)
        let document = try text.parsing { parser in
            let first = try load(with: parser)
            while case let next = try load(with: parser), yaml_document_get_root_node(next.tree) != nil {
                if let extra = YAMLNode(next, index: 1) {
                    throw extra.fault("a second document begins", "Remove the line ---.")
                }
            }
            return first
        }
        self.init(document, index: 1)
    }

    /// Nil for a null.
    private init?(_ document: Document, index: Int32) {
        guard let node = yaml_document_get_node(document.tree, index)?.pointee else { return nil }
        self.document = document
        self.node = node
        if node.type == YAML_SCALAR_NODE, node.data.scalar.style == YAML_PLAIN_SCALAR_STYLE,
            ["", "~", "null"].contains(try? text().lowercased())
        {
            return nil
        }
    }

    /// A mapping's entries, with their keys in lowercase. A null value is nil.
    func entries() throws(SetupError) -> [(key: String, at: YAMLNode, value: YAMLNode?)] {
        guard node.type == YAML_MAPPING_NODE, let start = node.data.mapping.pairs.start,
            let top = node.data.mapping.pairs.top
        else {
            throw fault("settings are expected here", "Write them as NAME: VALUE, indented below their heading.")
        }
        var entries: [(key: String, at: YAMLNode, value: YAMLNode?)] = []
        var keys: Set<String> = []
        for pair in UnsafeBufferPointer(start: start, count: top - start) {
            guard let at = YAMLNode(document, index: pair.key) else { continue }
            let key = try at.text().lowercased()
            // Each would quietly leave settings out.
            guard key != "<<" else { throw at.fault("merge keys are not supported", "Write the settings out.") }
            guard !key.contains(".") else {
                throw at.fault(
                    "\(key) is written with dots", "Put each part on a line of its own, indented below the last.")
            }
            guard keys.insert(key).inserted else {
                throw at.fault("\(key) is given twice", "Keep one of them.")
            }
            entries.append((key, at, YAMLNode(document, index: pair.value)))
        }
        return entries
    }

    func node(at keys: String...) throws(SetupError) -> YAMLNode? {
        var node: YAMLNode? = self
        for key in keys { node = try node?.entries().first { $0.key == key }?.value }
        return node
    }

    /// A sequence's items. A single value counts as a list of one.
    func items(atMost limit: Int = 10_000) throws(SetupError) -> [YAMLNode] {
        guard node.type == YAML_SEQUENCE_NODE, let start = node.data.sequence.items.start,
            let top = node.data.sequence.items.top
        else { return [self] }
        guard top - start <= limit else { throw fault("this list is past its limit of \(limit) items", "Shorten it.") }
        let items = UnsafeBufferPointer(start: start, count: top - start).compactMap {
            YAMLNode(document, index: $0)
        }
        guard items.count == top - start else {
            throw fault("this list has an empty item", "Fill it in, or remove it.")
        }
        return items
    }

    func text() throws(SetupError) -> String {
        guard node.type == YAML_SCALAR_NODE else {
            throw fault("a single value is expected here", "Remove the list or the braces.")
        }
        let bytes = UnsafeBufferPointer(
            start: node.data.scalar.value, count: node.data.scalar.length)
        return withExtendedLifetime(document) { String(decoding: bytes, as: UTF8.self).withoutSurroundingBlanks }
    }

    func boolean() throws(SetupError) -> Bool {
        switch try text().lowercased() {
        case "true", "yes", "on": return true
        case "false", "no", "off": return false
        case let other: throw fault("'\(other)' is neither true nor false", "Write one of those.")
        }
    }

    func number(in range: ClosedRange<Int>) throws(SetupError) -> Int {
        guard let number = Int(try text()), range.contains(number) else {
            let end = range.upperBound == .max ? "up" : "to \(range.upperBound)"
            throw fault(
                "'\(try text())' is out of range, or no number", "Write a whole number from \(range.lowerBound) \(end)."
            )
        }
        return number
    }

    func seconds() throws(SetupError) -> Int {
        guard let seconds = TimeSpan.parse(try text()), (1...3650 * 86_400).contains(seconds) else {
            throw fault("'\(try text())' is no duration from 1s to 3650d", "Write it like 90s, 10m or 24h.")
        }
        return seconds
    }

    /// One of `choices`, in any letter case.
    func word(among choices: [String]) throws(SetupError) -> String {
        let word = try text().lowercased()
        guard choices.contains(word) else {
            throw fault("'\(word)' is not allowed here", "Choose from: \(choices.joined(separator: ", ")).")
        }
        return word
    }

    /// For a block that is all ours, where an unknown key is a mistake.
    func allowing(_ keys: [String]) throws(SetupError) -> YAMLNode {
        for entry in try entries() where !keys.contains(entry.key) {
            let name = String(entry.key.unicodeScalars.prefix(100))
            throw entry.at.fault("\(name) is not a setting", suggestion(for: name, among: keys) ?? "Remove it.")
        }
        return self
    }

    /// A relative path starts from the folder of the YAML file.
    func path(afterFirst skipped: Int = 0) throws(SetupError) -> String {
        let path = try String(text().dropFirst(skipped))
        return path.first == "/" ? path : "\(Files.parent(of: document.path))/\(path)"
    }

    func fault(_ cause: String, _ nextStep: String) -> SetupError {
        SetupError("\(document.path):\(node.start_mark.line + 1): \(cause)", nextStep: nextStep)
    }
}
