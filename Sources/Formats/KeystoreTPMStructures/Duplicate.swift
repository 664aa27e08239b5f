import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// A private key from outside in the form that TPM2_Import takes: inside the inner wrapper of Part 1, "Duplication".
///
/// The wrapper's key is the command's first parameter, which the session encrypts. So nothing crosses the bus in the clear.
package struct Duplicate: Sendable {
    package let area: PublicArea
    /// For AES-128 in CFB mode.
    package let key: SecretBytes
    package let wrapped: [UInt8]

    /// `number` is a curve's scalar, or one of RSA's primes.
    package init(of area: PublicArea, number: SecretBytes, authorization: SecretBytes) throws {
        func sized(_ bytes: SecretBytes) -> SecretBytes {
            SecretBytes(joining: UInt16(clamping: bytes.count).bigEndianBytes, bytes)
        }
        let type = Array(area.encoded.prefix(2))
        let noSeed = [UInt8]().sized
        let sensitive = sized(SecretBytes(joining: type, sized(authorization), noSeed, sized(number)))
        guard let hash = area.nameAlgorithm.hashFunction else { throw MalformedStructure() }
        let integrity = try hash.hash(SecretBytes(joining: sensitive, area.name()))
        self.area = area
        key = try Random.secret(16)
        wrapped = try AESCFB.encrypt(SecretBytes(joining: integrity.sized, sensitive), key: key)
    }
}
