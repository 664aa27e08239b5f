import KeystoreAPI
import SecretMemory

/// Values that their owner stores and gets back, behind the gates of a key.
///
/// ```swift
/// try keystore.setSecret("mail", to: token, attributes: ["host": "mail.example.org"])
/// let token = try keystore.secret("mail").value
/// ```
extension Keystore {
    /// Makes a secret of up to 1 MiB, or changes the fields that are given. A new value moves the present one to `previous`.
    ///
    /// Making one needs a value, and no unlock. A change fails with `deviceLocked` while the secret's accessibility is closed,
    /// and never prompts. `policy` and `recoverable` are fixed for life. The times are for imports, and default to now.
    @discardableResult
    public func setSecret(
        _ name: String, to value: SecretBytes? = nil, label: String? = nil, attributes: [String: String]? = nil,
        contentType: String? = nil, policy: Policy? = nil, recoverable: Bool? = nil,
        expect: Secret.Expectation? = nil, created: Int? = nil, modified: Int? = nil
    ) throws(KeystoreError) -> Secret {
        try run(
            .set(
                name,
                SecretChange(
                    value: value, label: label, attributes: attributes.map(SecretAttributes.init),
                    contentType: contentType, created: created, modified: modified), policy, recoverable, expect, owner)
        )
    }

    /// Makes a secret of up to 1 MiB, or changes the fields that are given. A new value moves the present one to `previous`.
    @discardableResult
    public func setSecret(
        _ name: String, to value: SecretBytes? = nil, label: String? = nil, attributes: [String: String]? = nil,
        contentType: String? = nil, policy: Policy? = nil, recoverable: Bool? = nil,
        expect: Secret.Expectation? = nil, created: Int? = nil, modified: Int? = nil
    ) async throws(KeystoreError) -> Secret {
        try await run(
            .set(
                name,
                SecretChange(
                    value: value, label: label, attributes: attributes.map(SecretAttributes.init),
                    contentType: contentType, created: created, modified: modified), policy, recoverable, expect, owner)
        )
    }

    /// Reads a secret's value, or with `previous` the one that was last replaced.
    ///
    /// It passes the secret's gates, and so may wait for the user. Without `ask` it fails instead.
    public func secret(_ name: String, previous: Bool = false, ask: Bool = true, reason: String? = nil)
        throws(KeystoreError) -> (secret: Secret, value: SecretBytes)
    {
        try run(.get(name, previous, ask, reason, as: self))
    }

    /// Reads a secret's value, or with `previous` the one that was last replaced.
    public func secret(_ name: String, previous: Bool = false, ask: Bool = true, reason: String? = nil)
        async throws(KeystoreError) -> (secret: Secret, value: SecretBytes)
    {
        try await run(.get(name, previous, ask, reason, as: self))
    }

    /// All of a secret but its value. It passes no gate.
    public func describeSecret(_ name: String) throws(KeystoreError) -> Secret {
        try run(.describe(name, owner))
    }

    /// All of a secret but its value. It passes no gate.
    public func describeSecret(_ name: String) async throws(KeystoreError) -> Secret {
        try await run(.describe(name, owner))
    }

    /// One page of the secrets whose names start with `prefix` and that have all of `attributes`, in byte order of name.
    public func listSecrets(
        prefix: String? = nil, attributes: [String: String] = [:], after: String? = nil, limit: Int? = nil
    ) throws(KeystoreError) -> SecretPage {
        try run(.list(prefix, SecretAttributes(attributes), after, limit, owner))
    }

    /// One page of the secrets whose names start with `prefix` and that have all of `attributes`, in byte order of name.
    public func listSecrets(
        prefix: String? = nil, attributes: [String: String] = [:], after: String? = nil, limit: Int? = nil
    ) async throws(KeystoreError) -> SecretPage {
        try await run(.list(prefix, SecretAttributes(attributes), after, limit, owner))
    }

    /// Destroys a secret and its earlier value. It passes no gate.
    public func deleteSecret(_ name: String) throws(KeystoreError) {
        try run(.deleteSecret(name, owner))
    }

    /// Destroys a secret and its earlier value. It passes no gate.
    public func deleteSecret(_ name: String) async throws(KeystoreError) {
        try await run(.deleteSecret(name, owner))
    }

    @discardableResult
    package func setSecret(_ name: String, _ change: SecretChange, policy: Policy?, expect: Secret.Expectation?)
        throws(KeystoreError) -> Secret
    {
        try run(.set(name, change, policy, nil, expect, owner))
    }

    package func listSecrets(prefix: String, matching attributes: SecretAttributes, after: String?, limit: Int?)
        throws(KeystoreError) -> SecretPage
    {
        try run(.list(prefix, attributes, after, limit, owner))
    }

    /// Visits all secrets, or those under `prefix`, and holds no more than a page of them.
    package func forEachPageOfSecrets(prefix: String? = nil, _ body: ([Secret]) throws -> Void) throws {
        var after: String?
        repeat {
            let page = try listSecrets(prefix: prefix, after: after)
            try body(page.secrets)
            after = page.next
        } while after != nil
    }
}
