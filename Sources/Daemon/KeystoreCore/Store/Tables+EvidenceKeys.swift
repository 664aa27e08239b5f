import KeystoreAPI
import KeystoreDatabase
import KeystoreJSON
import SecretMemory

/// A key that signs evidence for an owner: the TPM's attestation key for a scope, or with no scope the X.509 root.
struct EvidenceKey: Sendable {
    let secret: SecretBytes
    /// An attestation key's TPMT_PUBLIC.
    var area: [UInt8] = []
    /// In DER, leaf first. An attestation key has none until a server has certified it.
    var certificates: [[UInt8]] = []
}

extension EvidenceKey: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        secret = try fields.required("secret")
        area = try fields.required("area", as: Bytes.self).array
        certificates = try fields.required("certificates", as: [Bytes].self).map(\.array)
    }

    var json: JSON { JSON(["secret": secret, "area": Bytes(area), "certificates": certificates.map(Bytes.init)]) }
}

/// The table `attestors`. A row is wrapped whole, with its owner and scope as the context.
extension Tables {
    /// A damaged row reads as none. It holds nothing that cannot be made again.
    func evidenceKey(of owner: Owner, in scope: Scope?) throws -> EvidenceKey? {
        let rows = try database.rows(
            "SELECT record FROM attestors WHERE owner = \(owner.description) AND scope = \(scope?.description ?? "")")
        guard let wrapped = rows.first?.blob(0), let record = try? deviceKey.unwrap(wrapped, as: context(owner, scope))
        else { return nil }
        return try? EvidenceKey(json: JSON(parsing: record, maxValues: 64), .refuseUnknown)
    }

    /// Evidence is signed by a key that only a purge deletes, so an owner with none has never attested.
    func hasEvidenceKeys(_ owner: Owner) throws -> Bool {
        try !database.rows("SELECT 1 FROM attestors WHERE owner = \(owner.description) LIMIT 1").isEmpty
    }

    /// Fails if the scope is a new one and the owner, or its account, has all that it may.
    func checkRoom(for scope: Scope?, of owner: Owner) throws {
        for (holder, limit) in [(owner, Limits.scopes), (owner.account, Limits.scopes * Limits.shareDivisor)] {
            let rows = limit == Limits.scopes ? "owner = \(holder.description) AND scope != ''" : within(holder)
            let others = try database.integer(
                """
                SELECT count(*) FROM attestors WHERE \(rows)
                    AND NOT (owner = \(owner.description) AND scope = \(scope?.description ?? ""))
                """)
            if others ?? 0 >= limit, scope != nil || limit != Limits.scopes {
                throw KeystoreError.limitExceeded(what: "attestation scopes of \(holder)", limit: limit)
            }
        }
    }

    func save(_ key: EvidenceKey, of owner: Owner, in scope: Scope?) throws {
        try checkRoom(for: scope, of: owner)
        let wrapped = try deviceKey.wrap(key.json.serialized(), as: context(owner, scope))
        try database.execute(
            "REPLACE INTO attestors VALUES (\(owner.description), \(scope?.description ?? ""), \(wrapped))")
    }

    /// An owner's, and those of its apps.
    func deleteEvidenceKeys(of owner: Owner) throws {
        try database.execute("DELETE FROM attestors WHERE \(within(owner))")
    }

    private func context(_ owner: Owner, _ scope: Scope?) -> String { "attestor/\(owner) \(scope?.description ?? "")" }
}
