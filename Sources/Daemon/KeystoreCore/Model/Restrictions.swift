import KeystoreAPI
import KeystoreJSON

/// A record's policy. All of its restrictions must hold.
///
/// Whoever decides something about a policy switches over `all`. The other properties only fetch one restriction's value.
struct Restrictions: Sendable {
    /// At most one of each name, in the order of `Restriction.Name`.
    let all: [Restriction]

    /// Of several with one name, the first counts.
    init(_ restrictions: [Restriction]) {
        all = Restriction.Name.allCases.compactMap { name in restrictions.first { $0.name == name } }
    }

    /// As clients see it.
    var policy: Policy { all.reduce(into: Policy(accessibility: .always)) { $1.write(to: &$0) } }

    var notBefore: Int? { value { if case .notBefore(let time) = $0 { time } else { nil } } }
    var notAfter: Int? { value { if case .notAfter(let time) = $0 { time } else { nil } } }
    var maxUses: Int? { value { if case .maxUses(let count) = $0 { count } else { nil } } }
    var lease: LeaseTerms? { value { if case .lease(let terms) = $0 { terms } else { nil } } }
    var pcrs: [Int]? { value { if case .pcrs(let numbers) = $0 { numbers } else { nil } } }
    var accessClass: AccessClass {
        value { if case .accessibility(let access) = $0 { access } else { nil } } ?? .always
    }
    var pinAttempts: Int? { value { if case .pinAttempts(let count) = $0 { count } else { nil } } }
    var methods: [Method] { value { if case .authentication(let methods, _) = $0 { methods } else { nil } } ?? [] }

    var validSeconds: Int { value { if case .authentication(_, let seconds) = $0 { seconds } else { nil } } ?? 0 }

    private func value<Value>(_ extract: (Restriction) -> Value?) -> Value? {
        for restriction in all { if let value = extract(restriction) { return value } }
        return nil
    }
}

/// A field that `Restriction` lacks is left unread, and so is refused.
extension Restrictions: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        all = try Restriction.Name.allCases.map { name throws(JSONError) in try Restriction.read(name, from: &fields) }
            .compactMap(\.self)
    }

    var json: JSON { .object(all.map { JSON.Member($0.name.rawValue, $0.json) }) }
}
