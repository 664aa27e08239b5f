import KeystoreCryptography
import KeystoreDatabase
import KeystorePOSIX

/// Git ends each use of a credential by asking its helpers to store it. Receipts tell, without an unlock, that the vault
/// holds it already.
///
/// A receipt is a digest of the credential, so whoever reads one can test guesses: keep them off the disk. It covers
/// the ciphertexts of all credentials too, so that any change to those makes it void.
extension Credential {
    /// One for the user and the password, and one for each extra, since a git hands back only those that it knows.
    func receipts(for request: CredentialRequest, in file: VaultFile) throws -> [[UInt8]] {
        guard let user, let password else { return [] }
        var digester = try Digester(.sha256)
        try file.database.forEachRow(
            """
            SELECT value FROM objects JOIN fields ON object = id WHERE shelf = \(Shelf.credentials.rawValue)
                ORDER BY id, fields.lookup
            """
        ) { try digester.update($0.blob(0) ?? []) }
        let context = try digester.finish() + "\(request.destination)\n".utf8
        let pair = ["username": user, "password": password]
        return try ([pair] + Self.extras.compactMap { key in values[key].map { pair.merging([key: $0]) { $1 } } }).map {
            try HashFunction.sha256.hash(SecretBytes(joining: context, Credential(values: $0).lines))
        }
    }
}

extension Vault {
    /// If all of these came with answers, storing this request would change nothing.
    package func receipts(neededFor request: CredentialRequest) throws -> [[UInt8]] {
        try VaultError.translating {
            let file = try existing()
            return try file.reading { try request.credential.receipts(for: request, in: file) }
        }
    }
}
