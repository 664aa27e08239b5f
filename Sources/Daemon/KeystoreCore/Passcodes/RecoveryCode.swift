import KeystoreCryptography
import KeystoreJSON
import SecretMemory

/// 160 random bits for a person to write down. It needs no guard.
package struct RecoveryCode: Sendable {
    private let code: WrittenCode

    var symbols: SecretBytes { code.symbols }

    static func random() throws -> RecoveryCode { RecoveryCode(code: try WrittenCode(randomSymbols: 32)) }
}

extension RecoveryCode: JSONCodable {
    package var json: JSON { .string(.secret(code.text)) }

    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        code = WrittenCode(reading: try SecretText(json: json, strictness).utf8)
    }
}
