import KeystoreJSON

/// Leases, without which a key with `Policy.lease` does not work.
///
/// Send the nonce of `beginLease` to the issuer, and pass the lease that it signs to `renewLease`.
extension Keystore {
    /// A nonce for the issuer to sign into one lease. That lease's time counts from this call.
    public func beginLease(_ terms: LeaseTerms) throws(KeystoreError) -> String {
        try run(.beginLease(terms, owner))
    }

    /// A nonce for the issuer to sign into one lease. That lease's time counts from this call.
    public func beginLease(_ terms: LeaseTerms) async throws(KeystoreError) -> String {
        try await run(.beginLease(terms, owner))
    }

    /// Renews all of the owner's keys that have these terms, and returns the seconds that they have.
    @discardableResult
    public func renewLease(_ terms: LeaseTerms, lease: String) throws(KeystoreError) -> Int {
        try run(.renewLease(terms, lease, owner))
    }

    /// Renews all of the owner's keys that have these terms, and returns the seconds that they have.
    @discardableResult
    public func renewLease(_ terms: LeaseTerms, lease: String) async throws(KeystoreError) -> Int {
        try await run(.renewLease(terms, lease, owner))
    }
}

extension Call<String> {
    fileprivate static func beginLease(_ terms: LeaseTerms, _ owner: String?) -> Call {
        Call("Keys.BeginLease", ["terms": terms, "owner": owner], isRepeatable: true) { try $0.decoded("nonce") }
    }
}

extension Call<Int> {
    fileprivate static func renewLease(_ terms: LeaseTerms, _ lease: String, _ owner: String?) -> Call {
        Call("Keys.RenewLease", ["terms": terms, "lease": lease, "owner": owner]) { try $0.decoded("secondsLeft") }
    }
}
