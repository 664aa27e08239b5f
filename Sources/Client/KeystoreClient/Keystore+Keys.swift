import KeystoreAPI
import KeystorePOSIX
import SecretMemory

/// Making, finding and removing keys.
extension Keystore {
    /// Asks the daemon how it is. This works even when its store cannot be opened.
    public func status() throws(KeystoreError) -> Status {
        try run(.status)
    }

    /// Asks the daemon how it is. This works even when its store cannot be opened.
    public func status() async throws(KeystoreError) -> Status {
        try await run(.status)
    }

    /// Has the daemon try all that it would ask of the TPM. That takes some chips minutes.
    package func examineTPM() throws(KeystoreError) -> [Check] {
        try run(.examineTPM)
    }

    /// Has the daemon copy its store. The one event names the files, which last as long as the watch.
    package func snapshot() throws(KeystoreError) -> Watch<[String]> {
        try Watch(.backup, at: socket, Cancellation())
    }

    /// Makes a key, and returns once it is safely on disk.
    ///
    /// - Parameters:
    ///   - alias: 1 to 128 bytes of UTF-8 without control characters, compared as bytes.
    ///   - algorithm: One of those in `Status.algorithms`.
    ///   - purpose: By default `seal` for `aes256`, and otherwise `sign`.
    ///   - securityLevel: By default the best that the store has.
    ///   - policy: When the key works. A field that the daemon cannot enforce is refused.
    ///   - pin: The key's own PIN, in UTF-8. It goes with `Policy.pinAttempts`.
    ///   - requireTPMGuard: Fail unless the TPM itself counts wrong PINs.
    ///   - attributes: Text to keep with the key, as for `setAttributes`.
    ///   - recoverable: Let the user's recovery code bring it back on any machine. Its level is then `software`.
    ///   - replaced: A key of the same owner that you will delete once this one has taken its place. If the TPM counts
    ///     its PINs, the new key may exceed the owner's share of the TPM's guards by one.
    /// - Returns: The new key.
    /// - Throws: `KeystoreError.keyExists` if the alias is taken.
    @discardableResult
    public func createKey(
        _ alias: String, _ algorithm: Algorithm, purpose: Purpose? = nil, securityLevel: SecurityLevel? = nil,
        policy: Policy = Policy(), pin: SecretBytes? = nil, requireTPMGuard: Bool = false,
        attributes: [String: String] = [:], recoverable: Bool = false, replacing replaced: String? = nil
    ) throws(KeystoreError) -> Key {
        try run(
            .create(
                alias, algorithm, purpose, securityLevel, policy, pin, requireTPMGuard, attributes, recoverable, owner,
                replaced)
        )
    }

    /// Makes a key, and returns once it is safely on disk.
    @discardableResult
    public func createKey(
        _ alias: String, _ algorithm: Algorithm, purpose: Purpose? = nil, securityLevel: SecurityLevel? = nil,
        policy: Policy = Policy(), pin: SecretBytes? = nil, requireTPMGuard: Bool = false,
        attributes: [String: String] = [:], recoverable: Bool = false, replacing replaced: String? = nil
    ) async throws(KeystoreError) -> Key {
        try await run(
            .create(
                alias, algorithm, purpose, securityLevel, policy, pin, requireTPMGuard, attributes, recoverable, owner,
                replaced)
        )
    }

    /// Returns the key of this name, and makes it first if there is none.
    ///
    /// A key that exists must work and have the algorithm, purpose and policy that are asked for, and the security
    /// level and `recoverable` if those are named. Otherwise this fails with `KeystoreError.keyExists`. Its PIN and its
    /// attributes are not compared. A policy that names no accessibility accepts `afterFirstUnlock` and `always`.
    @discardableResult
    public func createKeyIfAbsent(
        _ alias: String, _ algorithm: Algorithm, purpose: Purpose? = nil, securityLevel: SecurityLevel? = nil,
        policy: Policy = Policy(), pin: SecretBytes? = nil, requireTPMGuard: Bool = false,
        attributes: [String: String] = [:], recoverable: Bool? = nil
    ) throws(KeystoreError) -> Key {
        do {
            return try run(
                .create(
                    alias, algorithm, purpose, securityLevel, policy, pin, requireTPMGuard, attributes, recoverable,
                    owner))
        } catch {
            guard case .keyExists = error else { throw error }
            return try key(alias).matching(algorithm, purpose, securityLevel, policy, requireTPMGuard, recoverable)
        }
    }

    /// Returns the key of this name, and makes it first if there is none.
    @discardableResult
    public func createKeyIfAbsent(
        _ alias: String, _ algorithm: Algorithm, purpose: Purpose? = nil, securityLevel: SecurityLevel? = nil,
        policy: Policy = Policy(), pin: SecretBytes? = nil, requireTPMGuard: Bool = false,
        attributes: [String: String] = [:], recoverable: Bool? = nil
    ) async throws(KeystoreError) -> Key {
        do {
            return try await run(
                .create(
                    alias, algorithm, purpose, securityLevel, policy, pin, requireTPMGuard, attributes, recoverable,
                    owner))
        } catch {
            guard case .keyExists = error else { throw error }
            return try await key(alias).matching(
                algorithm, purpose, securityLevel, policy, requireTPMGuard, recoverable)
        }
    }

    /// Describes a key. It passes no gate and never touches the TPM.
    public func key(_ alias: String) throws(KeystoreError) -> Key {
        try run(.key(reference(to: alias)))
    }

    /// Describes a key. It passes no gate and never touches the TPM.
    public func key(_ alias: String) async throws(KeystoreError) -> Key {
        try await run(.key(reference(to: alias)))
    }

    /// Describes a key, and asks the TPM whether its PCRs have changed.
    package func keyCheckingPCRs(_ alias: String) throws(KeystoreError) -> Key {
        try run(.key(reference(to: alias), checkPCRs: true))
    }

    /// Lists up to `limit` keys (at most 1,000) whose aliases start with `prefix` and come after `after` in byte order.
    public func listKeys(prefix: String? = nil, after: String? = nil, limit: Int? = nil) throws(KeystoreError)
        -> KeyPage
    {
        try run(.list(prefix, after, limit, owner))
    }

    /// Lists up to `limit` keys (at most 1,000) whose aliases start with `prefix` and come after `after` in byte order.
    public func listKeys(prefix: String? = nil, after: String? = nil, limit: Int? = nil) async throws(KeystoreError)
        -> KeyPage
    {
        try await run(.list(prefix, after, limit, owner))
    }

    /// Lists all keys, or those under `prefix`, in byte order of alias.
    public func keys(prefix: String? = nil) throws(KeystoreError) -> [Key] {
        var keys: [Key] = []
        var after: String?
        repeat {
            let page = try listKeys(prefix: prefix, after: after)
            keys += page.keys
            after = page.next
        } while after != nil
        return keys
    }

    /// Visits all keys, or those under `prefix`, in byte order of alias, and holds no more than a page of them.
    package func forEachPage(prefix: String? = nil, _ body: ([Key]) throws -> Void) throws {
        var after: String?
        repeat {
            let page = try listKeys(prefix: prefix, after: after)
            try body(page.keys)
            after = page.next
        } while after != nil
    }

    /// Lists all keys, or those under `prefix`, in byte order of alias.
    public func keys(prefix: String? = nil) async throws(KeystoreError) -> [Key] {
        var keys: [Key] = []
        var after: String?
        repeat {
            let page = try await listKeys(prefix: prefix, after: after)
            keys += page.keys
            after = page.next
        } while after != nil
        return keys
    }

    /// Reports each change to the caller's own keys, or to those under `prefix`. List them after this, and none is missed.
    ///
    /// A reader that falls 4,096 changes behind gets `KeystoreError.limitExceeded`, and should begin again.
    public func watchKeys(prefix: String? = nil) throws(KeystoreError) -> Watch<KeyChange> {
        try watch(.watchKeys(prefix, owner))
    }

    /// Reports each change to the caller's own keys, or to those under `prefix`. List them after this, and none is missed.
    public func watchKeys(prefix: String? = nil) async throws(KeystoreError) -> Watch<KeyChange> {
        try await watch(.watchKeys(prefix, owner))
    }

    /// Deletes a key. What it sealed can no longer be opened.
    public func deleteKey(_ alias: String) throws(KeystoreError) {
        try run(.delete(reference(to: alias)))
    }

    /// Deletes a key. What it sealed can no longer be opened.
    public func deleteKey(_ alias: String) async throws(KeystoreError) {
        try await run(.delete(reference(to: alias)))
    }

    /// Removes an owner's keys, and for a uid also its apps' keys and its passcode. For root only.
    ///
    /// Returns whether there was anything to remove.
    package func purge(owner: String) throws(KeystoreError) -> Bool {
        try run(.purge(owner))
    }

    /// Gives a uid's keys to the account that has the uid now. For root only.
    package func adopt(owner: String) throws(KeystoreError) {
        try run(.adopt(owner))
    }

    /// Moves the whole store aside and starts an empty one. For root only.
    package func reset() throws(KeystoreError) {
        try run(.reset)
    }
}

extension Key {
    /// A restriction that this library has no field for still shows in `enforcedBy`.
    fileprivate func matching(
        _ algorithm: Algorithm, _ purpose: Purpose?, _ level: SecurityLevel?, _ policy: Policy, _ requireTPMGuard: Bool,
        _ recoverable: Bool?
    ) throws(KeystoreError) -> Key {
        let policy = policy.defaulting(to: self.policy.accessibility == .always ? .always : .afterFirstUnlock)
        guard !invalidated, self.algorithm == algorithm, self.purpose == purpose ?? algorithm.defaultPurpose,
            securityLevel == level ?? securityLevel, self.policy.isEquivalent(to: policy),
            enforcedBy.keys.allSatisfy(policy.restrictions.contains),
            self.recoverable == recoverable ?? self.recoverable, !requireTPMGuard || enforcedBy["pinAttempts"] == .tpm
        else { throw .keyExists(alias: alias) }
        return self
    }
}
