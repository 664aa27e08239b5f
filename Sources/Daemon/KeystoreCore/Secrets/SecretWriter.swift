import KeystoreAPI
import KeystorePolicyFiles
import SecretMemory

/// Makes and changes named secrets. A value is sealed to its classes' public keys, so this opens nothing and asks nobody.
package struct SecretWriter: Sendable {
    let store: OpenStore
    /// `tpm` if the device key is in one.
    let storeLevel: KeyLevel
    let users: Users
    let claims: UIDClaims
    let enrollments: Enrollments
    let audit: Audit
    let settings: Settings
    let time: any TimeSource

    package func set(_ request: SetSecretRequest, in call: Call) throws -> Secret {
        let name = request.secret.name(in: call)
        let subject = Audit.Subject(.setSecret, name.alias, of: name.owner, by: call.caller)
        let record = try audit.recordingOutcome(of: subject) {
            try Gate.checkManagement(by: call.caller, of: name.owner)
            // These may be slow, so they come before the store is locked.
            let user = try name.owner.uid.map(users.user)
            let enrollment = try enrollments.enrollment(of: name.owner, for: request.restrictions?.methods ?? [])
            let claim = try claims.claim(for: name.owner)
            return try store.write(for: name.owner) { tables in
                switch (request.expectation, try tables.id(of: name)) {
                case (.absent, _?): throw name.taken
                case (.present, nil): throw name.notFound
                case (.present, _?), (nil, _?): return try change(tables.record(name), request, of: user, in: tables)
                case (.absent, nil), (nil, nil):
                    try claim.record(in: tables)
                    return try make(name, request, enrollment, in: tables)
                }
            }
        }
        return try Secret(record, userHasPasscode: users.hasPasscode(guarding: record))
    }

    private func make(_ name: RecordName, _ request: SetSecretRequest, _ enrollment: Gate.Enrollment, in tables: Tables)
        throws -> GatedRecord
    {
        guard let value = request.change.value else {
            throw KeystoreError.invalidParameter(
                parameter: "value", reason: "is needed, since there is no such secret yet")
        }
        let restrictions = Gate.withDefaults(request.restrictions ?? Restrictions([]), for: name.owner)
        let requirements = settings.current.requirements(for: name.owner)
        try Gate.checkCreation(of: restrictions, at: .software, for: name.owner)
        try Gate.checkRequirements(requirements, of: restrictions, at: storeLevel)
        var enrollment = enrollment
        enrollment.hasPasscode = try name.owner.uid.flatMap(tables.user)?.passcode != nil
        try Gate.checkEnrollment(enrollment, for: restrictions.methods)
        try tables.checkRoom(for: name, maxKeys: settings.current.maxKeys)

        let secret = SecretFacts(
            label: name.alias.description,
            isRecoverable: try Gate.isSecretRecoverable(restrictions, asked: request.recoverable, under: requirements))
        let facts = RecordFacts(
            content: .secret(secret), restrictions: restrictions, created: time.wall, prints: enrollment.prints)
        var record = GatedRecord(id: try .random(), owner: name.owner, alias: name.alias, facts: facts, payload: [])
        try apply(request.change, to: &record, in: tables)
        try tables.insert(record, holding: value)
        return record
    }

    private func change(_ earlier: GatedRecord, _ request: SetSecretRequest, of user: User?, in tables: Tables) throws
        -> GatedRecord
    {
        try Gate.checkChange(of: earlier, by: request, while: user?.snapshot.lock)
        var record = earlier
        try apply(request.change, to: &record, in: tables)
        try tables.update(record, holding: request.change.value)
        tables.dropOldPages()
        if let value = request.change.value {
            tables.afterCommit { [record] in user?.carryGrants(for: record, over: value) }
        }
        return record
    }

    private func apply(_ change: SecretChange, to record: inout GatedRecord, in tables: Tables) throws {
        var secret = try record.secret
        secret.label = change.label ?? secret.label
        secret.attributes = change.attributes ?? secret.attributes
        secret.contentType = change.contentType ?? secret.contentType
        secret.modified = change.modified ?? time.wall
        if let value = change.value {
            record.previous = record.payload
            record.payload = try tables.payload(holding: value, for: record)
            secret.version += 1
        }
        record.facts.content = .secret(secret)
        record.facts.created = change.created ?? record.facts.created
    }
}
