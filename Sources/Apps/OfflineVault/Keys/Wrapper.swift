import KeystoreCryptography
import KeystoreJSON

/// The data key, wrapped for one factor.
struct Wrapper {
    let factor: Factor
    /// The keystore key that sealed it. A recovery key has none.
    let alias: String?
    /// For a password.
    let stretching: Stretching?
    let sealed: [UInt8]

    /// It names all that the header decides about later keys, so that an edit of the header cannot weaken them.
    static func context(of factor: Factor, _ header: Header) -> [UInt8] {
        let terms = "\(header.passwordKind.rawValue) \(header.allowsSoftware ? "software" : "tpm")"
        return Cipher.associatedData(
            keyID: header.keyID, account: header.account, object: header.source?.issuer.der ?? [],
            field: Array(terms.utf8), purpose: "data key for \(factor.rawValue)")
    }
}

extension Wrapper: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        factor = try fields.word("factor")
        alias = try fields.optional("alias")
        stretching = try fields.optional("argon2id")
        sealed = try fields.required("sealed", as: Bytes.self).array
        // The prefix keeps an edited file from having another program's key used.
        guard alias?.utf8.starts(with: FactorKeys.prefix.utf8) ?? (factor == .recoveryKey),
            (stretching != nil) == (factor == .password)
        else { throw .expected("a wrapper of this factor") }
    }

    var json: JSON {
        JSON(["factor": factor.rawValue, "alias": alias, "argon2id": stretching, "sealed": Bytes(sealed)])
    }
}

/// 256 random bits for a person to write down. No keystore is involved, so it opens a copy anywhere.
enum RecoveryKey {
    private static let symbols: Int = 52

    static func wrap(_ dataKey: SecretBytes, _ header: Header, keep: Vault.RecoveryKeyKeeper) throws -> Wrapper {
        let code = try WrittenCode(randomSymbols: symbols)
        let sealed = try AESGCM.wrap(
            dataKey, key: key(from: code), associatedData: Wrapper.context(of: .recoveryKey, header))
        try keep(code.text)
        return Wrapper(factor: .recoveryKey, alias: nil, stretching: nil, sealed: sealed)
    }

    static func unwrap(_ wrapper: Wrapper, _ header: Header, with typed: SecretBytes) throws -> SecretBytes {
        do {
            return try AESGCM.unwrap(
                wrapper.sealed, key: key(from: WrittenCode(reading: typed)),
                associatedData: Wrapper.context(of: .recoveryKey, header))
        } catch CryptographyError.notAuthentic {
            throw VaultError.wrongSecret(.recoveryKey, attemptsLeft: nil)
        }
    }

    private static func key(from code: WrittenCode) throws -> SecretBytes {
        try HKDF.derive(from: code.symbols, label: "keystored/vault/v1/recovery")
    }
}
