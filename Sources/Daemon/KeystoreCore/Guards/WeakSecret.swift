import KeystoreAPI
import KeystoreCryptography
import KeystoreJSON
import SecretMemory

/// A passcode or a PIN: text that a person can remember, and so one that only a guard makes safe.
package struct WeakSecret: Sendable {
    /// UTF-8 in the form NFKC.
    let bytes: SecretBytes

    init?(_ text: SecretBytes) {
        guard (1...Limits.secret).contains(text.count), let normalized = text.normalized else { return nil }
        bytes = normalized
    }

    /// For a new secret. A guess may be of any length.
    func checkLength(atLeast least: Int, as parameter: String) throws(KeystoreError) {
        try require(bytes.count >= least, parameter, "must be at least \(least) bytes long")
    }
}

extension WeakSecret: JSONDecodable {
    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        guard let secret = WeakSecret(try SecretBytes(json: json, strictness)) else {
            throw .expected("1 to \(Limits.secret) bytes of UTF-8")
        }
        self = secret
    }
}
