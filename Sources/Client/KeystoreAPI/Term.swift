import KeystoreJSON

/// A value of one of the protocol's enums.
///
/// These are structs, because a newer daemon may report values that this library has no name for.
public protocol Term: RawRepresentable<String>, Codable, CodingKeyRepresentable, Hashable, Sendable, CaseIterable,
    CustomStringConvertible
where AllCases == [Self] {
    /// Takes any word, known or not.
    init(rawValue: String)
}

extension Term {
    /// The word that the protocol uses.
    public var description: String { rawValue }

    package var json: JSON { rawValue.json }

    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        let word = try String(json: json, strictness)
        guard strictness == .ignoreUnknown || Self.allCases.contains(where: { $0.rawValue.isIdentical(to: word) })
        else {
            throw .expected("one of \(Self.allCases.map(\.rawValue).joined(separator: ", "))")
        }
        self.init(rawValue: word)
    }
}
