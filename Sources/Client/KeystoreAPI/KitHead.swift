import KeystoreJSON
import KeystoreText

/// The first line of a recovery kit. Anyone can read it, and only the recovery code shows that it is true.
package struct KitHead: Equatable, Sendable {
    package static let magic: String = "keystored-kit"
    package static let version: Int = 1

    /// Random for each store and user.
    package let id: [UInt8]
    /// When the user's records last changed, in seconds since 1970. It never falls.
    package let changed: Int
    /// How often they have.
    package let revision: Int
    package let hasPasscode: Bool
    /// The public half of the code's key.
    package let recipient: [UInt8]
    package var tag: [UInt8] = []

    package init(id: [UInt8], changed: Int, revision: Int, hasPasscode: Bool, recipient: [UInt8]) {
        self.id = id
        self.changed = changed
        self.revision = revision
        self.hasPasscode = hasPasscode
        self.recipient = recipient
    }

    /// Reads exactly what `line` writes.
    package init?(_ text: String) {
        let words = text.split(separator: " ", maxSplits: 8)
        guard words.count == 8, let id = [UInt8](hex: words[2]), id.count == 16, let changed = Int(words[3]),
            (0...Limits.latestTime).contains(changed), let revision = Int(words[4]), (0..<1 << 62).contains(revision),
            let recipient = [UInt8](hex: words[6]), let tag = [UInt8](hex: words[7])
        else { return nil }
        self.init(id: id, changed: changed, revision: revision, hasPasscode: words[5] == "1", recipient: recipient)
        self.tag = tag
        guard line.isIdentical(to: text) else { return nil }
    }

    /// What the tag covers.
    package var claims: String {
        "\(Self.magic) \(Self.version) \(id.hex) \(changed) \(revision) \(hasPasscode ? 1 : 0) \(recipient.hex)"
    }

    package var line: String { "\(claims) \(tag.hex)" }

    package func isLater(than other: KitHead) -> Bool { (changed, revision) > (other.changed, other.revision) }
}

extension KitHead: JSONCodable {
    package var json: JSON { line.json }

    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        guard let head = KitHead(try String(json: json, strictness)) else { throw .expected("a kit's first line") }
        self = head
    }
}
