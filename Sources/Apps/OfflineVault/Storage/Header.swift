import DeviceBinding
import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystoreLease
import KeystorePOSIX
import KeystoreText

/// What a vault says of itself, in the clear. Editing it opens nothing: the keystore keys carry their own gates, and
/// the wrappers are bound to `account`, `keyID`, the issuer, `passwordKind` and `allowsSoftware`.
struct Header {
    enum Stage: String {
        /// It may have keystore keys, and has no data.
        case unfinished
        case ready
        /// Its destruction has begun.
        case doomed
    }

    /// Where a leased vault's leases come from.
    struct Source {
        let account: String
        let accountFolder: String
        let identity: String
        let key: KeyID
        /// Pinned at enrolment.
        let issuer: PublicKey
        /// The last one, kept whole so that its policy stays signed.
        var lease: String
        /// Whom to ask about a revocation when the account is gone. Format 1 has none.
        var server: ServerAddress?
        /// The id of the session that made the vault, which cannot recover it. Format 1 has none.
        var session: String?

        var terms: LeaseTerms { LeaseTerms(issuer: issuer.der, subject: key.text) }

        func verifiedLease() throws(VaultError) -> Lease {
            guard let lease = try? Lease(verifying: lease, from: issuer, subject: key.text) else {
                throw .damaged(reason: "its lease is not the issuer's")
            }
            return lease
        }
    }

    /// Where a vault's file lay when it last worked out which keystore keys it owns.
    struct Location: Equatable {
        let folder: String
        /// The file's device and inode, which a rename keeps and a copy does not.
        let file: String
    }

    let id: String
    var stage: Stage = .unfinished
    /// The data key's.
    var keyID: String
    let passwordKind: PasswordKind
    let allowsSoftware: Bool
    var source: Source?
    var checked: Int?
    var synchronised: Int?
    var offersFingerprint: Bool = false
    /// Format 1 has none.
    var home: Location?
    /// How many entries have a name that another has too, in another spelling. Nil until `Index.composeAllNames` has run.
    var twins: Int? = 0

    /// Whose data this is, as associated data names it.
    var account: String { "\(id) \(source.map { "\($0.identity) \($0.key)" } ?? "local")" }

    /// A local vault has the defaults.
    func policy() throws -> OfflinePolicy {
        try source.map { try OfflinePolicy(json: $0.verifiedLease().claims["policy"] ?? .null, .ignoreUnknown) }
            ?? OfflinePolicy()
    }

    static func newID() throws -> String { try Random.bytes(12).hex }
}

extension Header: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        id = try fields.required("id")
        stage = try fields.word("stage")
        keyID = try fields.required("keyId")
        passwordKind = try fields.word("passwordKind")
        allowsSoftware = try fields.required("allowsSoftware")
        source = try fields.optional("source")
        checked = try fields.optional("checked")
        synchronised = try fields.optional("synchronised")
        offersFingerprint = try fields.required("offersFingerprint")
        home = try fields.optional("home")
        twins = try fields.optional("twins")
    }

    var json: JSON {
        JSON([
            "id": id, "stage": stage.rawValue, "keyId": keyID, "passwordKind": passwordKind.rawValue,
            "allowsSoftware": allowsSoftware, "source": source, "checked": checked, "synchronised": synchronised,
            "offersFingerprint": offersFingerprint, "home": home, "twins": twins,
        ])
    }
}

extension Header.Location: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        folder = try fields.required("folder")
        file = try fields.required("file")
    }

    var json: JSON { JSON(["folder": folder, "file": file]) }
}

extension Header.Source: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        account = try fields.required("account")
        accountFolder = try fields.required("accountFolder")
        identity = try fields.required("identity")
        key = try fields.required("key")
        lease = try fields.required("lease")
        server = try fields.optional("server")
        session = try fields.optional("session")
        let der = try fields.required("issuer", as: Bytes.self).array
        guard let issuer = try? PublicKey(der: der) else {
            throw .field(path: "issuer", problem: "is no key")
        }
        self.issuer = issuer
    }

    var json: JSON {
        JSON([
            "account": account, "accountFolder": accountFolder, "identity": identity, "key": key,
            "issuer": Bytes(issuer.der), "lease": lease, "server": server, "session": session,
        ])
    }
}

extension Fields {
    mutating func word<Word: RawRepresentable<String>>(_ name: String) throws(JSONError) -> Word {
        guard let word = Word(rawValue: try required(name)) else {
            throw .field(path: name, problem: "is unknown")
        }
        return word
    }
}
