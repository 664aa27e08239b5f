import KeystoreAPI
import KeystoreCryptography
import SecretMemory

struct UnwrappedSecret {
    /// Still inside its PIN's layer, if it has one.
    let inner: SecretBytes
    let bare: SecretBytes
}

/// Takes a record's secret out of the device key's wrapping and out of its user's classes.
struct Unwrapper: Sendable {
    let store: OpenStore
    let users: Users

    /// The secret, still inside its PIN's layer if it has one.
    func innerSecret(of record: GatedRecord, passcodeKey: PrivateKey?, _ permit: Permit) throws -> SecretBytes {
        guard permit.record == record.id else { throw CryptographyError.invalidKey }
        return try removeOuterLayers(of: record, passcodeKey: passcodeKey)
    }

    /// The public digest that format 1 kept only beside the secret. Nil if unwrapping that would need to ask someone.
    func pcrPolicy(of record: GatedRecord, on chip: any Chip) -> [UInt8]? {
        record.facts.pin == nil ? try? chip.pcrPolicy(of: removeOuterLayers(of: record, passcodeKey: nil)) : nil
    }

    /// Fails with `deviceLocked` if a class that the record is in is closed.
    private func removeOuterLayers(of record: GatedRecord, passcodeKey: PrivateKey?) throws -> SecretBytes {
        let wrappings = record.wrappings
        var classKeys: [KeyClass: PrivateKey] = [:]
        var payload = record.payload
        if !wrappings.classes.isEmpty, let user = try record.owner.uid.map(users.user) {
            // A new passcode rewraps the record and replaces the class keys in one step, so both are read in one.
            try store.read(for: record.owner) { tables in
                let latest = try tables.latest(record)
                try Gate.checkValidity(of: latest)
                payload = latest.payload
                guard let stored = try tables.user(user.uid) else { throw CryptographyError.notAuthentic }
                if let passcodeKey, try passcodeKey.publicKey.point != stored.publicKey(of: .passcode).point {
                    // The passcode that approved this call has been changed since.
                    throw KeystoreError.authenticationFailed(reason: .cancelled)
                }
                classKeys[.passcode] = passcodeKey
                guard let lockClass = wrappings.lockClass else { return }
                classKeys[lockClass] =
                    try stored.unprotectedSecret(store.deviceKey)?.key(of: lockClass) ?? user.classKey(lockClass)
            }
        }
        return try wrappings.removingOuterLayers(from: payload, deviceKey: store.deviceKey) { keyClass in
            guard let key = classKeys[keyClass] else { throw KeystoreError.deviceLocked }
            return key
        }
    }
}
