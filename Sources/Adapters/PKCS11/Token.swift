import CPKCS11
import KeystoreClient
import KeystoreText

/// The caller's keys under `pkcs11/`, as objects with handles. All calls to the daemon start here.
///
/// Each such call lets other threads run, so no method relies on what it read of `entries` before one.
final class Token {
    static let prefix: String = AdapterPrefix.pkcs11.rawValue

    private let keystore: Keystore
    private let lister: Keystore
    /// Whether the daemon answered the last listing.
    private var wasListed: Bool = false
    /// By alias in bytes, since Swift takes strings for equal that the daemon tells apart.
    private var entries: [[UInt8]: KeyEntry] = [:]
    private var objects: [CK_OBJECT_HANDLE: TokenObject] = [:]

    init(socket: String) {
        keystore = Keystore(socket: socket, awaitingReplies: ModuleLock.yield)
        lister = Keystore(socket: socket, awaitingReplies: Patience().wait)
    }

    /// Programs pass over an absent token, while one that fails ends their search of the others. The daemon is asked
    /// only until it has answered, and again after a search has failed.
    var isPresent: Bool { wasListed || (try? listing { try lister.listKeys(prefix: Self.prefix, limit: 1) }) != nil }

    func object(_ handle: CK_OBJECT_HANDLE) -> TokenObject? { objects[handle] }

    /// The keys as they were last seen, in the order of their aliases.
    var known: [KeyEntry] { entries.values.sorted { $0.alias < $1.alias } }

    func privateKey(_ handle: CK_OBJECT_HANDLE) throws -> KeyEntry {
        let object = try required(objects[handle], else: CKR_KEY_HANDLE_INVALID)
        try require(object.role == .privateKey, else: CKR_KEY_FUNCTION_NOT_PERMITTED)
        return object.entry
    }

    func find(_ template: Template) throws -> [CK_OBJECT_HANDLE] {
        // Browsers ask every token for trust records and revocation lists all the time.
        if let kind = try? template.number(CKA_CLASS),
            ![CKO_PRIVATE_KEY, CKO_PUBLIC_KEY, CKO_CERTIFICATE].contains(kind)
        {
            return []
        }
        return try list().flatMap(\.handles).filter { objects[$0]?.matches(template) == true }
    }

    /// Asks the daemon for all keys, and forgets those that are gone.
    func list() throws -> [KeyEntry] {
        var missing = entries
        var listed: [KeyEntry] = []
        try listing { try lister.forEachPage(prefix: Self.prefix) { listed += $0.compactMap(learn) } }
        for entry in listed { missing[Array(entry.alias.utf8)] = nil }
        missing.values.forEach(forget)
        return listed
    }

    func create(label: String, id: [UInt8]?, _ algorithm: Algorithm, _ purpose: Purpose) throws -> KeyEntry {
        let attributes = id.map { [KeyEntry.idAttribute: $0.hex] } ?? [:]
        return try required(
            learn(keystore.createKey(Self.prefix + label, algorithm, purpose: purpose, attributes: attributes)),
            else: CKR_DEVICE_ERROR)
    }

    /// One call, which the daemon refuses if the alias has passed to another key.
    func sign(_ input: SigningInput, with entry: KeyEntry, pin: SecretBytes?) throws -> [UInt8] {
        try require(!entry.handles.isEmpty, else: CKR_KEY_HANDLE_INVALID)
        let keystore = keystore.expecting(id: entry.hexID)
        do throws(KeystoreError) {
            switch input {
            case .message(let message): return try keystore.sign(message, with: entry.alias, pin: pin)
            case .digest(let digest, let hash, let padding):
                return try keystore.sign(digest: digest, with: entry.alias, hash: hash, padding: padding, pin: pin)
            }
        } catch {
            if case .keyNotFound = error { forget(entry) }
            throw error
        }
    }

    func agree(with peer: [UInt8], _ entry: KeyEntry) throws -> SecretBytes {
        try confirm(entry)
        do {
            return try keystore.expecting(id: entry.hexID).agree(peer, with: entry.alias)
        } catch {
            if case .invalidParameter = error { throw Failure(CKR_MECHANISM_PARAM_INVALID) }
            throw error
        }
    }

    func setCertificates(_ certificates: [[UInt8]], of entry: KeyEntry) throws {
        try keystore.expecting(id: entry.hexID).setCertificates(certificates, for: entry.alias)
        try confirm(entry, else: CKR_OBJECT_HANDLE_INVALID)
    }

    /// A private key takes its other objects with it, and a key's certificate those of its issuers.
    func destroy(_ handle: CK_OBJECT_HANDLE) throws {
        try confirm(required(objects[handle], else: CKR_OBJECT_HANDLE_INVALID).entry, else: CKR_OBJECT_HANDLE_INVALID)
        let object = try required(objects[handle], else: CKR_OBJECT_HANDLE_INVALID)
        switch object.role {
        case .privateKey:
            try keystore.expecting(id: object.entry.hexID).deleteKey(object.entry.alias)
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

    /// Fails if the alias is gone or names another key by now.
    private func confirm(_ entry: KeyEntry, else code: CK_RV = CKR_KEY_HANDLE_INVALID) throws {
        do {
            if learn(try keystore.key(entry.alias)) === entry { return }
        } catch {
            guard case .keyNotFound = error else { throw error }
        }
        forget(entry)
        throw Failure(code)
    }

    /// Nil for a key that the token does not offer. An object keeps its handle for as long as it exists.
    private func learn(_ key: Key) -> KeyEntry? {
        let name = Array(key.alias.utf8)
        if let known = entries[name], !known.describes(key) { forget(known) }
        guard let entry = entries[name] ?? KeyEntry(key) else { return nil }
        entries[name] = entry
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
        for handle in entry.handles { objects[handle] = nil }
        entry.handles = []
        if entries[Array(entry.alias.utf8)] === entry { entries[Array(entry.alias.utf8)] = nil }
    }
}
