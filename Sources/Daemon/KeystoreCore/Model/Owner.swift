import KeystoreAPI
import KeystoreJSON

/// Whose keys. Each owner has aliases of its own.
package enum Owner: Hashable, Sendable, CustomStringConvertible {
    case user(UInt32)
    case app(UInt32, id: Name)
    case unit(Name)

    /// An app's id or a unit's name. Its characters cannot run into the separators of an owner's text.
    package struct Name: Hashable, Sendable, CustomStringConvertible {
        package let description: String

        package init?(_ text: some StringProtocol) {
            guard (1...255).contains(text.utf8.count), text.utf8.allSatisfy(Self.allowed.contains) else { return nil }
            description = String(text)
        }

        private static let allowed: Set<UInt8> = Set(
            #"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-@:\"#.utf8)
    }

    /// Reads exactly what `description` writes.
    package init?(_ text: String) {
        let parts = text.split(separator: "/", maxSplits: 1, omittingEmptySubsequences: false)
        if let name = text.after("unit:").flatMap(Name.init) {
            self = .unit(name)
        } else if let uid = parts.first?.after("uid:").flatMap({ UInt32($0) }) {
            self = parts.last?.after("app:").flatMap(Name.init).map { .app(uid, id: $0) } ?? .user(uid)
        } else {
            return nil
        }
        guard description.isIdentical(to: text) else { return nil }
    }

    package var description: String {
        switch self {
        case .user(let uid): "uid:\(uid)"
        case .app(let uid, let id): "uid:\(uid)/app:\(id)"
        case .unit(let name): "unit:\(name)"
        }
    }

    /// The user whose lock state and passcode apply. A unit has none.
    package var uid: UInt32? {
        switch self {
        case .user(let uid), .app(let uid, _): uid
        case .unit: nil
        }
    }

    /// The uid or unit against whose limits this owner counts.
    package var account: Owner { uid.map(Owner.user) ?? self }

    /// The user with whose recovery code this owner's records go.
    var recoveringUID: UInt32 { uid ?? 0 }

    /// This owner's part of what its account may have.
    package func share(of limit: Int) -> Int { self == account ? limit : max(limit / Limits.shareDivisor, 1) }
}

extension Owner: JSONCodable {
    static let examples: String = "like uid:1000, uid:1000/app:org.example.App or unit:nginx.service"

    package var json: JSON { description.json }

    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        guard let owner = Owner(try String(json: json, strictness)) else {
            throw .expected(Self.examples)
        }
        self = owner
    }
}
