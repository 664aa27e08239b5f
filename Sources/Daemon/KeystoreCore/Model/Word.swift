import KeystoreAPI
import KeystoreJSON

/// A closed enum whose cases are words of the protocol and of the store.
///
/// The client's `Term`s take any word, since a newer daemon may send one. The daemon reads a word straight into one of
/// these and refuses the rest, so the compiler finds every decision that a new case needs.
package protocol Word: RawRepresentable<String>, CaseIterable, Hashable, Sendable, JSONCodable, CustomStringConvertible
{
    associatedtype Public: Term
}

extension Word {
    /// The same word, as clients have it.
    package var term: Public { Public(rawValue: rawValue) }

    package var description: String { rawValue }

    package var json: JSON { rawValue.json }

    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        let text = try String(json: json, strictness)
        guard let word = Self.allCases.first(where: { $0.rawValue.isIdentical(to: text) }) else {
            throw .expected("one of \(Self.allCases.map(\.rawValue).joined(separator: ", "))")
        }
        self = word
    }
}
