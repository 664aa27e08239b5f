internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

/// A Diffie-Hellman key in the second Oakley group (RFC 2409), which the Secret Service prescribes.
///
/// Its 1,024 bits are too few for anything that is stored. They keep a value out of a log of the bus.
package struct Oakley2Key {
    private static let size: Int = 128

    private let key: Handle

    package init() throws(CryptographyError) {
        key = try Self.key(withPublicValue: nil).makeOperation().generateKey()
    }

    /// Big-endian.
    package var publicValue: [UInt8] {
        get throws(CryptographyError) { try key.number(OSSL_PKEY_PARAM_PUB_KEY, size: Self.size).disclosed }
    }

    /// The shared secret, with its leading zeros. OpenSSL refuses a peer's value that is out of range.
    package func agree(with peer: [UInt8]) throws(CryptographyError) -> SecretBytes {
        // Some clients put a zero before a value whose top bit is set.
        guard peer.count <= Self.size + 1 else { throw .invalidKey }
        return try key.agree(with: Self.key(withPublicValue: peer), size: Self.size) { EVP_PKEY_CTX_set_dh_pad($0, 1) }
    }

    /// Without a value, it is the group alone.
    private static func key(withPublicValue value: [UInt8]?) throws(CryptographyError) -> Handle {
        func number(_ bytes: [UInt8]) throws(CryptographyError) -> Handle {
            try Handle(bytes.withBytes { BN_bin2bn($0.start, Int32(clamping: $0.count), nil) }, free: BN_free)
        }
        var numbers: [(name: StaticString, value: Handle)] = try [
            ("p", Handle(BN_get_rfc2409_prime_1024(nil), free: BN_free)), ("g", number([2])),
        ]
        if let value { numbers.append(("pub", try number(value))) }
        let parts = value == nil ? SHIM_EVP_PKEY_KEY_PARAMETERS : SHIM_EVP_PKEY_PUBLIC_KEY
        return try Handle(numbers: numbers, as: "DH", selecting: parts)
    }
}
