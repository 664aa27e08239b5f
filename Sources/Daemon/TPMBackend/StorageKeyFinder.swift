import KeystoreCore
import KeystoreTPMStructures
import KeystoreText
import SecretMemory

/// Gets hold of a storage key on a TPM that other programs share. It never evicts, persists or clears anything.
struct StorageKeyFinder {
    static let ownerCredential: String = "keystored.tpm-owner-auth"
    /// Where the TCG's provisioning guidance puts a storage key for all to use.
    private static let sharedHandle: UInt32 = 0x8100_0001

    struct Found {
        let key: Resource
        let area: PublicArea
        /// It takes an object slot, and a reboot or a suspend drops it.
        let isTransient: Bool
    }

    /// Where the storage key was found last, which spares making a primary for each connection.
    enum Shortcut {
        /// Good until the TPM reboots.
        case savedContext([UInt8])
        case sharedHandle
    }

    let context: Context
    let credentials: any Credentials

    /// For a new store. A primary of our own comes first, since nothing but a clear can take that away.
    func choose(_ template: PublicArea) throws -> (PinnedKeys, Shortcut) {
        let endorsementKey = try endorsementKey(template)
        if try hasOwnerPassword(), let shared = try sharedKey(where: \.isFitStorageKey), try takesChildren(shared) {
            return (PinnedKeys(storageKey: shared.area, isForeign: true, endorsementKey: endorsementKey), .sharedHandle)
        }
        let own = try createPrimary(template)
        let pinned = PinnedKeys(storageKey: own.area, isForeign: false, endorsementKey: endorsementKey)
        return (pinned, .savedContext(try context.save(own.key)))
    }

    /// Finds a store's storage key again, the cheapest way first, or throws the `Fault` that explains its absence.
    func find(_ pinned: PinnedKeys, by shortcut: inout Shortcut?) throws -> Found {
        switch shortcut ?? (pinned.isForeign ? .sharedHandle : nil) {
        case .savedContext(let saved):
            if let key = try context.unlessRefused({ try context.restore(saved) }) {
                return Found(key: key, area: pinned.storageKey, isTransient: true)
            }
        case .sharedHandle: if let shared = try sharedKey(where: { $0 == pinned.storageKey }) { return shared }
        case nil: break
        }
        let found = try search(for: pinned)
        shortcut = found.isTransient ? .savedContext(try context.save(found.key)) : .sharedHandle
        return found
    }

    /// Someone else's copy of our own primary may have a password, so it is only the last resort.
    private func search(for pinned: PinnedKeys) throws -> Found {
        let made: Found
        do {
            made = try createPrimary(pinned.storageKey.template)
        } catch let fault as Fault {
            if let shared = try sharedKey(where: { $0 == pinned.storageKey }), try takesChildren(shared) {
                return shared
            }
            throw try isSameChip(pinned) == false ? Fault.replaced : fault
        }
        if made.area == pinned.storageKey { return made }
        try context.flush(made.key)
        throw switch try isSameChip(pinned) {
        case nil: Fault.clearedOrReplaced
        case false?: Fault.replaced
        case true?: pinned.isForeign ? Fault.storageKeyRemoved : Fault.cleared
        }
    }

    /// The owner hierarchy's password. Nil if it has none.
    func ownerPassword() throws -> SecretBytes? {
        guard try hasOwnerPassword() else { return nil }
        guard let password = try credentials.credential(Self.ownerCredential) else { throw Fault.ownerPasswordNeeded }
        guard password.withoutTextFraming.count <= 64 else { throw Fault.ownerPasswordWrong }
        return password.withoutTextFraming
    }

    private func hasOwnerPassword() throws -> Bool { try context.property(.permanent) & 1 != 0 }

    private func sharedKey(where isWanted: (PublicArea) -> Bool) throws -> Found? {
        guard let key = try context.resource(at: Self.sharedHandle) else { return nil }
        do {
            let area = try context.readPublic(key)
            if isWanted(area) { return Found(key: key, area: area, isTransient: false) }
        } catch is MalformedStructure {
            // It is some kind of object that cannot be a parent.
        }
        context.forget(key)
        return nil
    }

    /// False if the key has a password. It has noDA, so finding that out costs nothing.
    private func takesChildren(_ parent: Found) throws -> Bool {
        try context.unlessRefused {
            try context.create(
                .sealedData, authorization: nil, data: SecretBytes(copying: [0]), under: parent.key, session: .password)
        } != nil
    }

    private func createPrimary(_ template: PublicArea) throws -> Found {
        var session: Resource = .password
        if let password = try ownerPassword() {
            // An HMAC keeps the password off the bus, and a salt keeps a probe from testing guesses against the HMAC.
            let salt = try context.createPrimary(template, in: .null, session: .password).object
            session = try context.startSession(.hmac, saltedTo: salt)
            try context.flush(salt)
            try context.setAuthorization(password, of: .owner)
        }
        defer { if session != .password { try? context.flush(session) } }
        do {
            let (key, area) = try context.createPrimary(template, in: .owner, session: session)
            return Found(key: key, area: area, isTransient: true)
        } catch let error as TPMError where error.isWrongAuthorization {
            throw Fault.ownerPasswordWrong
        }
    }

    private func isSameChip(_ pinned: PinnedKeys) throws -> Bool? {
        try pinned.endorsementKey.flatMap { pinned in try endorsementKey(pinned.template).map { $0 == pinned } }
    }

    private func endorsementKey(_ template: PublicArea) throws -> PublicArea? {
        guard
            let (key, area) = try context.unlessRefused({
                try context.createPrimary(template, in: .endorsement, session: .password)
            })
        else { return nil }
        try context.flush(key)
        return area
    }
}
