import KeystoreAPI
import KeystoreJSON
import SecretMemory

/// Changing a key that exists. Each call returns the key as it is afterwards.
extension Keystore {
    /// Gives a key another alias, and changes nothing else. It fails with `KeystoreError.keyExists` if that is taken.
    ///
    /// A key that has been attested cannot move under `ssh/` or `pkcs11/`, whose keys sign whatever they are handed.
    @discardableResult
    public func renameKey(_ alias: String, to newAlias: String) throws(KeystoreError) -> Key {
        try run(.rename(reference(to: alias), newAlias))
    }

    /// Gives a key another alias, and changes nothing else. It fails with `KeystoreError.keyExists` if that is taken.
    @discardableResult
    public func renameKey(_ alias: String, to newAlias: String) async throws(KeystoreError) -> Key {
        try await run(.rename(reference(to: alias), newAlias))
    }

    /// Makes a key's policy stricter, for good. It passes the key's present gates first, and spends no use.
    ///
    /// - Parameters:
    ///   - alias: One of the caller's own keys.
    ///   - policy: The fields to put in place of the key's. Those that it does not name stay as they are.
    ///   - pin: The key's PIN, or the new one if `policy` gives it its first.
    ///   - requireTPMGuard: Fail unless the TPM itself counts wrong PINs. It goes with `Policy.pinAttempts`.
    ///   - reason: Words for the prompt.
    /// - Returns: The key.
    /// - Throws: `KeystoreError.invalidParameter` if a field would allow a use that is refused now.
    @discardableResult
    public func restrictKey(
        _ alias: String, to policy: Policy, pin: SecretBytes? = nil, requireTPMGuard: Bool = false,
        reason: String? = nil
    ) throws(KeystoreError) -> Key {
        try run(.restrict(use(of: alias, pin, reason), policy, requireTPMGuard))
    }

    /// Makes a key's policy stricter, for good. It passes the key's present gates first, and spends no use.
    @discardableResult
    public func restrictKey(
        _ alias: String, to policy: Policy, pin: SecretBytes? = nil, requireTPMGuard: Bool = false,
        reason: String? = nil
    ) async throws(KeystoreError) -> Key {
        try await run(.restrict(use(of: alias, pin, reason), policy, requireTPMGuard))
    }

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
    fileprivate static func rename(_ key: Use, _ newAlias: String) -> Call {
        Call("Keys.RenameKey", ["newAlias": newAlias], for: key) { try $0.decoded("key") }
    }

    fileprivate static func restrict(_ use: Use, _ policy: Policy, _ requireTPMGuard: Bool) -> Call {
        Call("Keys.RestrictKey", ["policy": policy, "requireTPMGuard": requireTPMGuard ? true : nil], for: use) {
            try $0.decoded("key")
        }
    }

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
