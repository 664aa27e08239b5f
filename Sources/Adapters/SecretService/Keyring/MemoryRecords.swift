import KeystoreAPI
import KeystorePOSIX
import SecretMemory

/// The items of the collection `session`, which end with this process and never reach a disk.
final class MemoryRecords: Records {
    private struct Entry {
        var secret: Secret
        var value: SecretBytes

        /// With a share for what holds it.
        var size: Int { value.count + secret.label.utf8.count + secret.exactAttributes.size + 1024 }
    }

    private static let capacity: Int = 16 << 20

    private var entries: [String: Entry] = [:]
    private var size: Int = 0

    func set(_ name: String, _ change: SecretChange, policy _: Policy?, expect: Secret.Expectation?) throws -> Secret {
        try change.checkLimits()
        let earlier = entries[name]
        guard earlier != nil || expect != .present, let value = change.value ?? earlier?.value else {
            throw KeystoreError.secretNotFound(name: name)
        }
        var secret = earlier?.secret ?? Secret(name: name, owner: "", policy: Policy(accessibility: .always))
        secret.label = change.label ?? secret.label
        secret.exactAttributes = change.attributes ?? secret.exactAttributes
        secret.contentType = change.contentType ?? secret.contentType
        secret.modified = Clocks.wall
        secret.created = earlier?.secret.created ?? secret.modified

        let entry = Entry(secret: secret, value: value)
        let newSize = size - (earlier?.size ?? 0) + entry.size
        guard newSize <= Self.capacity else {
            throw KeystoreError.limitExceeded(what: "bytes in the collection session", limit: Self.capacity)
        }
        entries[name] = entry
        size = newSize
        return secret
    }

    func get(_ name: String) throws -> Content {
        guard let entry = entries[name] else { throw KeystoreError.secretNotFound(name: name) }
        return Content(value: entry.value, type: entry.secret.contentType)
    }

    func describe(_ name: String) -> Secret? { entries[name]?.secret }

    func forEach(with attributes: SecretAttributes, _ body: (Secret) -> Void) {
        for entry in entries.values where entry.secret.exactAttributes.contains(attributes) { body(entry.secret) }
    }

    func delete(_ name: String) { size -= entries.removeValue(forKey: name)?.size ?? 0 }
}
