import KeystoreAPI
import KeystoreJSON
import SecretMemory

/// Makes a key's policy stricter, and wraps its secret as that of a new key with this policy would be.
package struct KeyRestrictor: Sendable {
    /// A change that `Gate` has accepted.
    private struct Plan {
        let record: GatedRecord
        let restrictions: Restrictions
        /// The digest of the user's prints, if new methods need it.
        var enrolledPrints: [UInt8]?
    }

    let authorization: KeyAuthorization
    let store: OpenStore
    let users: Users
    let guards: Guards
    let pcrs: PCRBindings
    let enrollments: Enrollments
    let descriptions: KeyDescriptions
    let time: any TimeSource

    package func restrict(_ request: RestrictKeyRequest, in call: Call) throws -> Key {
        let restricted = try authorization.withKey(request.key, for: .restrict, in: call) { record in
            let plan = try plan(request, for: record, call.requester)
            return KeyJob.withSecret { try carryOut(plan, on: $0, request, call.requester) }
        }
        return try descriptions.key(restricted)
    }

    /// Makes every check that needs no gate, so that nobody is asked to approve a change that must fail.
    private func plan(_ request: RestrictKeyRequest, for record: GatedRecord, _ requester: Requester) throws -> Plan {
        if record.isRecoverable { try Gate.checkHoldForCopy(request.changes, as: "policy") }
        let restrictions = try Gate.restricting(record.restrictions, by: request.changes).checked()
        try Gate.checkCreation(of: request.changes, at: record.key.level, for: record.owner)
        if record.facts.pin == nil { try restrictions.checkFirstPin(request.key.pin) }
        // The TPM checks PCRs only as it operates, which it does not here.
        if try pcrs.haveChanged(for: record, requester) == true {
            throw KeystoreError.platformStateChanged(alias: record.alias.description)
        }
        let methods = restrictions.methods
        guard methods != record.restrictions.methods else {
            return Plan(record: record, restrictions: restrictions)
        }
        let enrollment = try enrollments.enrollment(of: record.owner, for: methods)
        _ = try Gate.prints(of: record, restrictedTo: methods, enrolled: enrollment.prints)
        try Gate.checkEnrollment(enrollment, for: methods)
        return Plan(record: record, restrictions: restrictions, enrolledPrints: enrollment.prints)
    }

    /// A guard's limit is fixed, so a lower one takes a new guard. If the TPM counted for the old one, it must for the new.
    private func carryOut(
        _ plan: Plan, on secret: UnwrappedSecret, _ request: RestrictKeyRequest, _ requester: Requester
    )
        throws -> GatedRecord
    {
        let record = plan.record
        let holder = GuardHolder(record)
        let isInTPM = record.facts.pin?.slot != nil
        // No guess is under way meanwhile, so each is counted against the guard that it was made at.
        return try guards.exclusively(holder) {
            guard let pin = request.key.pin, let limit = plan.restrictions.pinAttempts,
                limit != record.restrictions.pinAttempts || request.requireTPMGuard && !isInTPM
            else {
                guard plan.restrictions.json.text != record.restrictions.json.text else {
                    return try store.latest(record)
                }
                return try store.write(for: record.owner) { try commit(plan, secret.inner, guardedBy: nil, in: $0) }
            }
            return try guards.make(
                for: holder, after: holder, secret: pin, limit: limit, requireTPM: request.requireTPMGuard || isInTPM,
                requester
            ) { tables, guardRecord, strong in
                let inner = try record.wrappings.addingPinLayer(to: secret.bare, strong: strong)
                return try commit(plan, inner, guardedBy: guardRecord, in: tables)
            }
        }
    }

    private func commit(_ plan: Plan, _ inner: SecretBytes, guardedBy newGuard: GuardRecord?, in tables: Tables) throws
        -> GatedRecord
    {
        var record = try tables.latest(plan.record)
        try Gate.checkValidity(of: record)
        // Another call may have found the prints changed since the plan was made.
        let prints = try Gate.prints(of: record, restrictedTo: plan.restrictions.methods, enrolled: plan.enrolledPrints)
        var history =
            record.facts.history
            ?? PolicyHistory(first: record.restrictions, firstPinEnforcer: record.facts.pin?.enforcer, time: time.wall)
        history.revision += 1
        history.time = time.wall
        record.facts.history = history
        record.facts.restrictions = plan.restrictions
        record.facts.hasDefaultPolicy = false
        record.facts.prints = prints
        record.facts.pin = newGuard ?? record.facts.pin
        record.payload = try tables.payload(holding: inner, for: record)
        try tables.update(record)
        tables.announce(.changed, record.name)
        tables.dropOldPages()
        tables.afterCommit { [owner = record.owner, id = record.id] in
            users.endApprovals(of: owner, only: id, with: .authenticationFailed(reason: .cancelled))
        }
        return record
    }
}
