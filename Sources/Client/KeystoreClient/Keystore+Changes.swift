import KeystoreAPI
import KeystoreJSON

/// Changing a key that exists. Each call returns the key as it is afterwards.
extension Keystore {
    /// Replaces all of a key's attributes: up to 32, whose names and values have 8 KiB in all.
    ///
    /// Other programs may keep attributes with the same key. `updateAttributes` leaves theirs alone.
    @discardableResult
    public func setAttributes(_ attributes: [String: String], of alias: String) throws(KeystoreError) -> Key {
        try run(.setAttributes(attributes, reference(to: alias)))
    }

    /// Replaces all of a key's attributes: up to 32, whose names and values have 8 KiB in all.
    @discardableResult
    public func setAttributes(_ attributes: [String: String], of alias: String) async throws(KeystoreError) -> Key {
        try await run(.setAttributes(attributes, reference(to: alias)))
    }

    /// Sets some of a key's attributes in one step, and leaves the rest. A value of nil removes its attribute.
    @discardableResult
    public func updateAttributes(_ changes: [String: String?], of alias: String) throws(KeystoreError) -> Key {
        try run(.updateAttributes(changes, reference(to: alias)))
    }

    /// Sets some of a key's attributes in one step, and leaves the rest. A value of nil removes its attribute.
    @discardableResult
    public func updateAttributes(_ changes: [String: String?], of alias: String) async throws(KeystoreError) -> Key {
        try await run(.updateAttributes(changes, reference(to: alias)))
    }
}

extension Call<Key> {
    fileprivate static func setAttributes(_ attributes: [String: String], _ key: Use) -> Call {
        Call("Keys.SetAttributes", ["attributes": attributes], for: key) { try $0.decoded("key") }
    }

    fileprivate static func updateAttributes(_ changes: [String: String?], _ key: Use) -> Call {
        let removed = changes.filter { $0.value == nil }.keys.sorted()
        return Call("Keys.UpdateAttributes", ["set": changes.compactMapValues(\.self), "remove": removed], for: key) {
            try $0.decoded("key")
        }
    }
}
