import KeystoreAPI
import KeystoreJSON
import KeystorePOSIX

/// A relying party's id, such as `example.com` or `ssh:`. Sites are equal only if their bytes are.
package struct Site: Equatable, Sendable {
    /// A domain has at most 253 bytes.
    static let limit: Int = 1024

    package let id: String

    /// Nil for one that no prompt could show as it is.
    package init?(_ id: String) {
        guard (1...Self.limit).contains(id.utf8.count), id.printable.isIdentical(to: id) else { return nil }
        self.id = id
    }

    package static func == (left: Site, right: Site) -> Bool { left.id.isIdentical(to: right.id) }

    /// What aliases and prompts call it. A long one keeps its end, which says whose it is.
    var label: String {
        String(decoding: id.utf8.suffix(PasskeyPurpose.siteLimit).drop(while: UTF8.isContinuation), as: UTF8.self)
    }

    func purpose(_ action: PasskeyPurpose.Action, as account: Account? = nil) -> PasskeyPurpose {
        let isCut = id.utf8.count > PasskeyPurpose.siteLimit
        return PasskeyPurpose(action, site: (isCut ? "..." : "") + label, user: account?.name ?? "")
    }

    /// The start of its passkeys' aliases, and of those of any site with a like label.
    var prefix: String { "\(Passkey.prefix)\(label)/" }
}
