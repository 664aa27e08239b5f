import KeystoreAPI
import KeystoreCryptography
import SecretMemory

struct UnwrappedSecret {
    /// Still inside its PIN's layer, if it has one.
    let inner: SecretBytes
    let bare: SecretBytes
}

/// What a record's outer layers hold. A key's secret is still inside its PIN's layer, if it has one.
struct InnerSecrets: Sendable {
    let current: SecretBytes
    /// A named secret's earlier value.
    let previous: SecretBytes?
    /// The record's, when it held these.
    let version: Int
}

extension InnerSecrets {
    init(of record: GatedRecord, deviceKey: DeviceKey, key: (KeyClass) throws -> PrivateKey) throws {
        let wrappings = record.wrappings
        func open(_ payload: [UInt8]) throws -> SecretBytes {
            try wrappings.removingOuterLayers(from: payload, deviceKey: deviceKey, key: key)
        }
        try self.init(
            current: open(record.payload), previous: record.previous.isEmpty ? nil : open(record.previous),
            version: record.version)
    }
}

/// Takes a record's secret out of the device key's wrapping and out of its user's classes.
struct Unwrapper: Sendable {
    let store: OpenStore
    let users: Users

    func innerSecrets(of record: GatedRecord, passcodeKey: PrivateKey?, _ permit: Permit) throws -> InnerSecrets {
        guard permit.record == record.id else { throw CryptographyError.invalidKey }
        do {
            return try removeOuterLayers(of: record, passcodeKey: passcodeKey)
        } catch CryptographyError.notAuthentic {
            // The record is authentic, but belongs with another record of its user than the one that is there.
            throw record.invalidated(.damaged)
        }
    }

    /// The public digest that format 1 kept only beside the secret. Nil if unwrapping that would need to ask someone.
    func pcrPolicy(of record: GatedRecord, on chip: any Chip) -> [UInt8]? {
        record.facts.pin == nil ? try? chip.pcrPolicy(of: removeOuterLayers(of: record, passcodeKey: nil).current) : nil
    }

    /// Fails with `deviceLocked` if a class that the record is in is closed.
    private func removeOuterLayers(of record: GatedRecord, passcodeKey: PrivateKey?) throws -> InnerSecrets {
        let wrappings = record.wrappings
        var classKeys: [KeyClass: PrivateKey] = [:]
        var latest = record
        if !wrappings.classes.isEmpty, let user = try record.owner.uid.map(users.user) {
            // A new passcode rewraps the record and replaces the class keys in one step, so both are read in one.
            try store.read(for: record.owner) { tables in
                latest = try store.cache.record(record.id)?.underSamePolicy(as: record) ?? tables.latest(record)
                try Gate.checkValidity(of: latest)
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
        return try InnerSecrets(of: latest, deviceKey: store.deviceKey) { keyClass in
            guard let key = classKeys[keyClass] else { throw KeystoreError.deviceLocked }
            return key
        }
    }
}
