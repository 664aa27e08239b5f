import KeystoreAPI

/// The caller's own leases. Anyone may ask, since only an issuer's signature renews one.
extension Custodian {
    package func beginLease(_ terms: LeaseTerms, for request: Request) throws -> String {
        try leases.begin(terms, for: request.caller.owner)
    }

    package func renewLease(_ terms: LeaseTerms, with lease: String, for request: Request) throws -> Int {
        try audit.watch("renewLease", nil, for: request, kind: .key) {
            try leases.renew(terms, with: lease, for: request.caller.owner)
        }
    }

    /// A key as callers see it, with what is left of its lease.
    func describe(_ record: KeyRecord, userHasPasscode: Bool) throws -> Key {
        var key: Key = withPCRPolicy(record).description(userHasPasscode: userHasPasscode)
        key.leaseSecondsLeft = try record.facts.policy.lease.map {
            try leases.secondsLeft(of: $0, for: record.name.owner, isUse: false)
        }
        return key
    }
}
