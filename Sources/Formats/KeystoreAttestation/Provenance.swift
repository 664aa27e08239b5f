import KeystorePOSIX

/// What a key's acceptance rested on. A server stores it, and holds it against the settings of each later day.
///
/// It is a list of words `KIND:HEX`. Keys from release 0.1.0 have none.
package struct Provenance: Equatable, Sendable {
    enum Kind: String {
        /// The id of a key that signed a certificate in a TPM's endorsement chain.
        case issuer
        /// An Android app's package names, and the SHA-256 of its signing certificates.
        case package, signer
        /// The serial of an Android factory certificate that had expired.
        case expired
        /// The SHA-256 of an iOS app's id.
        case app
    }

    package let words: [String]

    package init(words: [String]) { self.words = words }

    init(_ values: KeyValuePairs<Kind, [String]>) {
        words = values.flatMap { kind, values in values.map { "\(kind.rawValue):\($0)" } }
    }

    subscript(kind: Kind) -> [String] {
        let start = "\(kind.rawValue):"
        return words.filter { $0.hasPrefix(start) }.map { String($0.dropFirst(start.count)) }
    }
}
