import KeystoreCryptography
import KeystoreText

/// Names a TPM for life: SHA-256 of its endorsement key's SubjectPublicKeyInfo, in lowercase hexadecimal.
package struct MachineID: Hashable, Sendable {
    package let text: String

    package init?(_ text: String) {
        guard let bytes = [UInt8](hex: text), bytes.count == HashFunction.sha256.size else { return nil }
        self.text = bytes.hex
    }

    package init(endorsementKey: PublicHalf) throws(Refusal) { text = try sha256(endorsementKey.der).hex }
}
