import KeystoreAPI
import KeystoreJSON

/// Finds the names of the secrets that have some attributes, in byte order.
///
/// The index lists the names for each attribute in that order. The search leaps to the next name of whichever attribute
/// lacks the present one, so an attribute that all secrets share costs no more than a rare one.
struct SecretSearch {
    private let store: OpenStore
    private let owner: Owner
    private let terms: [Int]
    private var range: AliasRange

    init(for attributes: SecretAttributes, of owner: Owner, in range: AliasRange, _ store: OpenStore) throws {
        self.store = store
        self.owner = owner
        self.terms = try store.deviceKey.searchTerms(for: attributes, of: owner)
        self.range = range
        // A damaged index must not pass for an empty result: a browser would then replace its key.
        if !terms.isEmpty, try !store.read(for: owner, { try $0.isIndexWhole() }) {
            try store.write(for: owner) { try $0.mendIndex() }
        }
    }

    /// Whether the index has a name that it gave, though no row does. Only damage parts the two.
    func hasLostRow(named name: [UInt8]) throws -> Bool {
        guard let term = terms.first else { return false }
        return try store.read(for: owner) {
            try $0.isIndexed(name, of: owner, under: term) && $0.secretRow(named: name, of: owner) == nil
        }
    }

    mutating func next() throws -> [UInt8]? {
        var term = terms.first
        while let name = try store.read(for: owner, { try $0.firstSecret(of: owner, with: term, in: range) }) {
            guard range.after.lexicographicallyPrecedes(name) else {
                throw Problem.damaged("its secrets are out of order")
            }
            range.after = name
            term = try store.read(for: owner) { tables in
                try terms.first { try !tables.isIndexed(name, of: owner, under: $0) }
            }
            if term == nil { return name }
        }
        return nil
    }
}
