import KeystoreAPI
import KeystoreCryptography
import SecretMemory

/// A key's secret on its way out of its user's classes, and from one user secret to the next.
extension Custodian {
    /// Fails with `deviceLocked` if a class that the key is in is closed.
    func removeOuterLayers(of key: KeyRecord, passcodeKey: PrivateKey?) throws -> SecretBytes {
        var classKeys: [KeyClass: PrivateKey] = [:]
        var wrapped = key.secret
        if !key.facts.classes.isEmpty, let user = try key.name.owner.uid.map(users.user) {
            // A new passcode rewraps the record and replaces the class keys in one step, so both are read in one.
            try store.read(for: key.name.owner) { tables in
                let latest = try tables.latest(key)
                try Gate.checkValidity(of: latest)
                wrapped = latest.secret
                guard let record = try tables.user(user.uid) else { throw CryptographyError.notAuthentic }
                if let passcodeKey, try passcodeKey.publicKey.point != record.publicKey(of: .passcode).point {
                    // The passcode that approved this call has been changed since.
                    throw KeystoreError.authenticationFailed(reason: .cancelled)
                }
                classKeys[.passcode] = passcodeKey
                guard let lockClass = key.facts.policy.lockClass else { return }
                classKeys[lockClass] =
                    try record.unprotectedSecret(store.deviceKey)?.key(of: lockClass) ?? user.classKey(lockClass)
            }
        }
        return try key.facts.removingOuterLayers(from: wrapped, deviceKey: store.deviceKey) { keyClass in
            guard let key = classKeys[keyClass] else { throw KeystoreError.deviceLocked }
            return key
        }
    }

    func rewrapKeys(from old: UserSecret, to user: UserRecord, in tables: Tables) throws {
        let oldKeys: [KeyClass: PrivateKey] = try KeyClass.allCases.reduce(into: [:]) { $0[$1] = try old.key(of: $1) }
        try tables.forEachKey(of: .user(user.uid)) { key in
            guard !key.facts.classes.isEmpty else { return }
            let inner: SecretBytes
            do {
                inner = try key.facts.removingOuterLayers(from: key.secret, deviceKey: store.deviceKey) {
                    try oldKeys[$0] ?? old.key(of: $0)
                }
            } catch CryptographyError.notAuthentic {
                // It did not open before either.
                return
            }
            var key = key
            key.secret = try key.facts.addingOuterLayers(to: inner, deviceKey: store.deviceKey, user: user)
            try tables.update(key)
        }
    }
}
