import KeystoreAPI
import KeystoreJSON
import KeystoreText

/// Text that programs keep with a record. No gate reads it.
struct Attributes: Sendable {
    private(set) var values: [String: String] = [:]

    /// Whether the user is told of each use.
    var asksForNotices: Bool {
        values["notify"].map { ["yes", "true", "on", "1"].contains($0.withoutSurroundingBlanks.lowercased()) } ?? false
    }

    /// These, less the names in `removed`, and with `added` in place of any that have their names.
    func updated(with added: Attributes, removing removed: [String]) throws(KeystoreError) -> Attributes {
        var result = self
        for name in removed { result.values[name] = nil }
        result.values.merge(added.values) { _, new in new }
        try result.checkSize()
        return result
    }

    func checkSize() throws(KeystoreError) {
        guard values.count <= Limits.attributes else {
            throw .limitExceeded(what: "attributes of a key", limit: Limits.attributes)
        }
        guard values.reduce(0, { $0 + $1.key.utf8.count + $1.value.utf8.count }) <= Limits.attributeBytes else {
            throw .limitExceeded(what: "bytes in attributes", limit: Limits.attributeBytes)
        }
    }
}

extension Attributes: JSONCodable {
    var json: JSON { values.json }

    init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        values = try [String: String](json: json, strictness)
        // A dictionary takes two spellings of one accented letter for the same, and would drop a value.
        guard values.count == json.members.count else { throw .expected("an object in which no name comes twice") }
        guard values.keys.allSatisfy({ $0.isLabel(ofAtMost: Limits.attributeName) }) else {
            throw .expected("named by 1 to \(Limits.attributeName) bytes of text without control characters")
        }
    }
}
