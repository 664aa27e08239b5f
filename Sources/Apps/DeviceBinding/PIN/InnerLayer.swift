import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystorePOSIX
import SecretMemory

/// AES-256-CTR under Argon2id(PIN), around the PIN secret.
///
/// It has no tag, checksum or marker, on purpose: every PIN opens it to 32 bytes, by the same work, and only the server
/// can tell which are right.
struct InnerLayer: Equatable {
    private static let saltSize: Int = 16
    /// Cheapest first. They differ in memory alone, so time grows with that.
    static let tiers: [Argon2id] = [64, 128, 256].map { Argon2id(memoryKiB: $0 * 1024, passes: 3, lanes: 4) }
    /// What a login may spend on a tier above the lowest.
    private static let budget: Duration = .milliseconds(300)

    let salt: [UInt8]
    let iv: [UInt8]
    let costs: Argon2id

    /// A layer for one seal, at the tier that one measurement of this machine chooses, and its key.
    static func fresh(for pin: PIN) throws(CryptographyError) -> (layer: InnerLayer, key: SecretBytes) {
        let lowest = try InnerLayer(
            salt: Random.bytes(saltSize), iv: Random.bytes(AESCTR.ivSize), costs: tiers[0])
        let start = Clocks.monotonic
        let key = try lowest.key(from: pin)
        let chosen = InnerLayer(
            salt: lowest.salt, iv: lowest.iv, costs: tier(ifLowestTakes: Clocks.monotonic - start))
        return (chosen, chosen == lowest ? key : try chosen.key(from: pin))
    }

    static func tier(ifLowestTakes time: Duration) -> Argon2id {
        tiers.last { time * Int($0.memoryKiB / tiers[0].memoryKiB) <= budget } ?? tiers[0]
    }

    func key(from pin: PIN) throws(CryptographyError) -> SecretBytes { try costs.derive(from: pin.digits, salt: salt) }

    func close(_ secret: PINSecret, with key: SecretBytes) throws(CryptographyError) -> SecretBytes {
        try AESCTR.apply(to: secret.bytes, key: key, iv: iv)
    }

    func open(_ ciphertext: SecretBytes, with pin: PIN) throws(CryptographyError) -> PINSecret {
        try PINSecret(bytes: AESCTR.apply(to: ciphertext, key: key(from: pin), iv: iv))
    }
}
