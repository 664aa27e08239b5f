import KeystoreAPI
import KeystoreCryptography

/// Which keys there is evidence for.
extension Gate {
    /// The public key that the evidence is about.
    static func attestedKey(of key: KeyFacts, byTPM: Bool) throws(KeystoreError) -> PublicHalf {
        guard hasPublicKey(key.type), let publicKey = key.publicKey.flatMap(PublicHalf.init(der:)) else {
            throw .unsupported(what: "evidence for a symmetric key")
        }
        guard isInTPM(key.level) || !byTPM else {
            throw .unsupported(what: "TPM evidence for a software key; make the key at the level tpm")
        }
        return publicKey
    }

    /// Whoever holds evidence for a key takes its signatures for the word of the program that enrolled it. An adapter signs
    /// anything, even for another machine, so such a key must never come into an adapter's reach.
    static func checkRenaming(of record: GatedRecord, to alias: Alias, ownerHasAttested: Bool) throws(KeystoreError) {
        let key = try record.key
        guard ownerHasAttested, !key.isUnattested, !key.origin.isImport, hasPublicKey(key.type),
            let prefix = AdapterPrefix.allCases.map(\.rawValue).first(where: alias.starts),
            !record.alias.starts(with: prefix)
        else { return }
        throw .permissionDenied(
            reason:
                "this key may have been attested to a server, and keys under \(prefix) sign whatever they are handed; "
                + "make a new key there instead")
    }

    /// The TPM's evidence says that nobody else has the key.
    static func checkTPMMayVouch(forKeyWith weakness: String?) throws(KeystoreError) {
        guard weakness == nil else {
            throw .unsupported(what: "TPM evidence for a key that its TPM gives away; `keystorectl show` says how")
        }
    }
}
