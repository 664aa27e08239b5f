import KeystoreJSON

/// The names and values by which a secret is found.
///
/// They are compared as bytes. A dictionary would take two spellings of one accented letter for the same.
package struct SecretAttributes: Hashable, Sendable {
    private var values: [[UInt8]: [UInt8]] = [:]

    package init() {}

    /// Of several with one name, the last counts.
    package init(_ pairs: some Sequence<(String, String)>) {
        for (name, value) in pairs { self[name] = value }
    }

    package init(_ dictionary: [String: String]) { self.init(dictionary.lazy.map { ($0.key, $0.value) }) }

    package var count: Int { values.count }

    /// The bytes in all names and values.
    package var size: Int { values.reduce(0) { $0 + $1.key.count + $1.value.count } }

    /// In byte order of name.
    package var pairs: [(name: String, value: String)] {
        values.sorted { $0.key.lexicographicallyPrecedes($1.key) }.map { (Self.text($0.key), Self.text($0.value)) }
    }

    var dictionary: [String: String] { Dictionary(pairs.map { ($0.name, $0.value) }) { first, _ in first } }

    package subscript(name: String) -> String? {
        get { values[Array(name.utf8)].map(Self.text) }
        set { values[Array(name.utf8)] = newValue.map { Array($0.utf8) } }
    }

    package func contains(_ wanted: SecretAttributes) -> Bool {
        wanted.values.allSatisfy { values[$0.key] == $0.value }
    }

    private static func text(_ bytes: [UInt8]) -> String { String(decoding: bytes, as: UTF8.self) }
}

extension SecretAttributes: JSONCodable {
    package var json: JSON { .object(pairs.map { JSON.Member($0.name, $0.value.json) }) }

    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        guard case .object(let members) = json else { throw .expected("an object") }
        self.init(
            try members.map { member throws(JSONError) in (member.name, try String(json: member.value, strictness)) })
        guard count == members.count else { throw .expected("an object in which no name comes twice") }
        guard !values.contains(where: { $0.key.contains(0) || $0.value.contains(0) }) else {
            throw .expected("text without a NUL character")
        }
    }
}
