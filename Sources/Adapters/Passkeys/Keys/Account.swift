import KeystoreAPI
import KeystorePOSIX

/// A user at a site.
package struct Account: Equatable, Sendable {
    /// WebAuthn's own limit.
    private static let idLimit: Int = 64

    let id: [UInt8]
    package let name: String

    init?(id: [UInt8], name: some Collection<UInt8>) {
        guard id.count <= Self.idLimit else { return nil }
        self.id = id
        self.name = Self.shortened(String(decoding: name, as: UTF8.self))
    }

    /// Whether the site may have given it this name.
    package func isNamed(_ given: String) -> Bool { name == Self.shortened(given) }

    /// As many whole, visible characters as a prompt has room for.
    private static func shortened(_ name: String) -> String {
        var room = PasskeyPurpose.userLimit
        let visible = String(name.unicodeScalars.filter { !$0.altersDisplay && !$0.isInvisible })
        return String(
            visible.prefix {
                room -= $0.utf8.count
                return room >= 0
            })
    }
}
