import CPKCS11
import KeystoreClient
import KeystoreCryptography

/// The caller's keys under `pkcs11/`, as objects with handles. All calls to the daemon start here.
///
/// Each such call lets other threads run, so no method relies on what it read of `entries` before one.
final class Token {
    static let prefix: String = AdapterPrefix.pkcs11.rawValue
    /// In a child after `fork`, another thread's renaming never ends.
    private static let mostAttempts: Int = 1000

    private let keystore: Keystore
    private let lister: Keystore
    /// Whether the daemon answered the last listing.
    private var wasListed: Bool = false
    /// All keys in order, and the daemon's stamp from before they were listed. Tools search once for each object, so
    /// listing anew each time would cost the square of their number.
    private var listed: (stamp: String, entries: [KeyEntry])?
    /// By alias in bytes, since Swift takes strings for equal that the daemon tells apart.
    private var entries: [[UInt8]: KeyEntry] = [:]
    private var objects: [CK_OBJECT_HANDLE: TokenObject] = [:]

    init(socket: String) {
        keystore = Keystore(socket: socket, awaitingReplies: ModuleLock.yield)
        lister = Keystore(socket: socket, awaitingReplies: Patience().wait)
    }

    /// Programs pass over an absent token, while one that fails ends their search of the others. The daemon is asked
    /// only until it has answered, and again after a search has failed.
    var isPresent: Bool { wasListed || (try? listing { try lister.keysStamp() }) != nil }

    func object(_ handle: CK_OBJECT_HANDLE) -> TokenObject? { objects[handle] }

    /// The keys as they were last seen, in the order of their aliases.
    var known: [KeyEntry] { entries.values.sorted { $0.alias < $1.alias } }

    func privateKey(_ handle: CK_OBJECT_HANDLE) throws -> KeyEntry {
        let object = try required(objects[handle], else: CKR_KEY_HANDLE_INVALID)
        try require(object.role == .privateKey, else: CKR_KEY_FUNCTION_NOT_PERMITTED)
        return object.entry
    }

    /// One key may have been imported under several labels.
    func owner(of publicKey: PublicHalf?, labelled label: [UInt8]?) throws -> KeyEntry {
        let owners = try list().filter { $0.publicHalf == publicKey }
        return try required(
            owners.first { $0.label == label } ?? owners.first(where: \.isNameless) ?? owners.first,
            else: CKR_ATTRIBUTE_VALUE_INVALID)
    }

    func find(_ template: Template) throws -> [CK_OBJECT_HANDLE] {
        // Browsers ask every token for trust records and revocation lists all the time.
        if let kind = try? template.number(CKA_CLASS),
            ![CKO_PRIVATE_KEY, CKO_PUBLIC_KEY, CKO_CERTIFICATE].contains(kind)
        {
            return []
        }
        let label = try? template.bytes(CKA_LABEL)
        let id = try? template.bytes(CKA_ID)
        let skipsEd25519 = Java.isListingKeys(by: template)
        return try list().lazy
            // An issuer's label starts with its key's, and is its id too.
            .filter { label?.starts(with: $0.label) != false }
            .filter { id?.starts(with: $0.label) != false || $0.answers(toID: id ?? []) }
            .filter { !skipsEd25519 || $0.traits.kind != .ed25519 }
            .flatMap(\.handles).filter { self.objects[$0]?.matches(template) == true }
    }

    /// All keys as the daemon has them now. Those that are gone are forgotten.
    func list() throws -> [KeyEntry] {
        try listing {
            let stamp = try lister.keysStamp()
            if let listed, listed.stamp == stamp { return listed.entries }
            let before = entries
            var present: [KeyEntry] = []
            try lister.forEachPage(prefix: Self.prefix) { present += $0.compactMap(learn) }
            let kept = Set(present.map(ObjectIdentifier.init))
            for (alias, entry) in before where !kept.contains(ObjectIdentifier(entry)) {
                // Another thread may be renaming it.
                if entry.nextAlias == nil, entries[alias] === entry { forget(entry) }
            }
            listed = (stamp, present)
            return present
        }
    }

    /// `privateKey` is PKCS#8.
    func create(_ alias: String, _ traits: KeyTraits, id: String?, importing privateKey: SecretBytes?) throws
        -> KeyEntry
    {
        let attributes = id.map { [KeyEntry.idAttribute: $0] } ?? [:]
        let key =
            if let privateKey {
                try keystore.importKey(alias, privateKey: privateKey, purpose: traits.purpose, attributes: attributes)
            } else {
                try keystore.createKey(
                    alias, Algorithm(rawValue: traits.kind.rawValue), purpose: traits.purpose, attributes: attributes)
            }
        return try required(learn(key), else: CKR_DEVICE_ERROR)
    }

    func sign(_ input: SigningInput, _ use: KeyUse) throws -> [UInt8] {
        try call(for: use.entry) { keystore, alias throws(KeystoreError) in
            switch input {
            case .message(let message): try keystore.sign(message, with: alias, pin: use.pin)
            case .digest(let digest, let hash, .pss(let salt)):
                try keystore.sign(
                    digest: digest, with: alias, hash: hash.term, saltLength: salt ?? hash.size, pin: use.pin)
            case .digest(let digest, let hash, _):
                try keystore.sign(digest: digest, with: alias, hash: hash.term, pin: use.pin)
            }
        }
    }

    func decrypt(_ ciphertext: [UInt8], hash: HashFunction, _ use: KeyUse) throws -> SecretBytes {
        try call(for: use.entry) { keystore, alias throws(KeystoreError) in
            try keystore.decrypt(ciphertext, with: alias, hash: hash.term, pin: use.pin)
        }
    }

    func agree(with peer: [UInt8], _ entry: KeyEntry) throws -> SecretBytes {
        do {
            return try call(for: entry) { keystore, alias throws(KeystoreError) in try keystore.agree(peer, with: alias)
            }
        } catch let error as KeystoreError {
            if case .invalidParameter = error { throw Failure(CKR_MECHANISM_PARAM_INVALID) }
            throw error
        }
    }

    /// The key's objects all take the new label, and keep their handles.
    func rename(_ entry: KeyEntry, to newAlias: String) throws {
        let key = try call(for: entry, else: CKR_OBJECT_HANDLE_INVALID) { keystore, alias throws(KeystoreError) in
            entry.nextAlias = newAlias
            defer { entry.nextAlias = nil }
            return try keystore.renameKey(alias, to: newAlias)
        }
        if entries[Array(entry.alias.utf8)] === entry {
            entries[Array(entry.alias.utf8)] = nil
            entries.updateValue(entry, forKey: Array(key.alias.utf8)).map(forget)
        }
        entry.isNameless = false
        _ = learn(key)
    }

    /// With nil the key has the daemon's id again.
    func choose(id: String?, for entry: KeyEntry) throws {
        _ = learn(
            try call(for: entry, else: CKR_OBJECT_HANDLE_INVALID) { keystore, alias throws(KeystoreError) in
                try keystore.updateAttributes([KeyEntry.idAttribute: id], of: alias)
            })
    }

    func setCertificates(_ certificates: [[UInt8]], of entry: KeyEntry) throws {
        try call(for: entry, else: CKR_OBJECT_HANDLE_INVALID) { keystore, alias throws(KeystoreError) in
            try keystore.setCertificates(certificates, for: alias)
        }
        try refresh(entry)
    }

    /// A private key takes its other objects with it, and a key's certificate those of its issuers.
    func destroy(_ handle: CK_OBJECT_HANDLE) throws {
        try refresh(required(objects[handle], else: CKR_OBJECT_HANDLE_INVALID).entry)
        let object = try required(objects[handle], else: CKR_OBJECT_HANDLE_INVALID)
        switch object.role {
        case .privateKey:
            try call(for: object.entry, else: CKR_OBJECT_HANDLE_INVALID) { keystore, alias throws(KeystoreError) in
                try keystore.deleteKey(alias)
            }
            forget(object.entry)
        case .certificate:
            let chain = object.entry.certificates
            try setCertificates([], of: object.entry)
            object.entry.destroyedCertificates = chain
        case .publicKey, .issuer: throw Failure(CKR_ACTION_PROHIBITED)
        }
    }

    private func listing<Result>(_ list: () throws -> Result) throws -> Result {
        do {
            let result = try list()
            wasListed = true
            return result
        } catch {
            wasListed = false
            throw error
        }
    }

    /// One call about a key, which the daemon refuses if the alias is gone or has passed to another key.
    private func call<Result>(
        for entry: KeyEntry, else code: CK_RV = CKR_KEY_HANDLE_INVALID,
        _ body: (Keystore, _ alias: String) throws(KeystoreError) -> Result
    ) throws -> Result {
        try require(!entry.handles.isEmpty, else: code)
        var alias = entry.alias
        for _ in 0..<Self.mostAttempts {
            do {
                return try body(keystore.expecting(id: entry.hexID), alias)
            } catch {
                guard case .keyNotFound = error else { throw error }
            }
            // While another thread renames it, it has one of two aliases.
            guard let other = alias.utf8.elementsEqual(entry.alias.utf8) ? entry.nextAlias : entry.alias else { break }
            alias = other
        }
        forget(entry)
        throw Failure(code)
    }

    private func refresh(_ entry: KeyEntry) throws {
        let key = try call(for: entry, else: CKR_OBJECT_HANDLE_INVALID) { keystore, alias throws(KeystoreError) in
            try keystore.key(alias)
        }
        try require(learn(key) === entry, else: CKR_OBJECT_HANDLE_INVALID)
    }

    /// Nil for a key that the token does not offer. An object keeps its handle for as long as it exists.
    private func learn(_ key: Key) -> KeyEntry? {
        listed = nil
        let name = Array(key.alias.utf8)
        if let known = entries[name], !known.describes(key) { forget(known) }
        guard let entry = entries[name] ?? KeyEntry(key) else { return nil }
        entries[name] = entry
        if entry.takeNames(of: key) { for handle in entry.handles { objects[handle]?.takeNames() } }
        if entry.handles.isEmpty {
            entry.handles = [TokenObject(privateKeyOf: entry), TokenObject(publicKeyOf: entry)].map(add)
        }
        let chain = key.certificates ?? []
        if chain != entry.certificates {
            for handle in entry.certificateHandles { objects[handle] = nil }
            entry.certificates = chain
            entry.destroyedCertificates = []
            entry.handles =
                entry.handles.prefix(2) + chain.indices.compactMap { TokenObject(certificate: $0, of: entry) }.map(add)
        }
        return entry
    }

    private func add(_ object: TokenObject) -> CK_OBJECT_HANDLE {
        let handle = Library.newHandle()
        objects[handle] = object
        return handle
    }

    private func forget(_ entry: KeyEntry) {
        listed = nil
        for handle in entry.handles { objects[handle] = nil }
        entry.handles = []
        if entries[Array(entry.alias.utf8)] === entry { entries[Array(entry.alias.utf8)] = nil }
    }
}
