internal import CKeystoreOpenSSL
import KeystorePOSIX

/// A P-256 or X25519 key that OpenSSL has checked and holds ready. Unlike a `PublicHalf`, it is not decoded again for
/// each use, which sealing and signing rely on for their speed.
package struct PublicKey: Sendable {
    /// The DER of a P-256 SubjectPublicKeyInfo, up to its uncompressed point.
    private static let p256Header: [UInt8] = [
        0x30, 0x59, 0x30, 0x13, 0x06, 0x07, 0x2A, 0x86, 0x48, 0xCE, 0x3D, 0x02, 0x01, 0x06, 0x08, 0x2A, 0x86, 0x48,
        0xCE, 0x3D, 0x03, 0x01, 0x07, 0x03, 0x42, 0x00,
    ]
    /// The same, for a compressed point.
    private static let compressedP256Header: [UInt8] = [0x30, 0x39] + p256Header[2..<23] + [0x03, 0x22, 0x00]
    private static let x25519Header: [UInt8] = [0x30, 0x2A, 0x30, 0x05, 0x06, 0x03, 0x2B, 0x65, 0x6E, 0x03, 0x21, 0x00]

    package let curve: Curve
    /// For P-256, 0x04 and both coordinates; for X25519, its 32 bytes.
    package let point: [UInt8]
    let key: Handle

    init(curve: Curve, key: Handle) throws(CryptographyError) {
        self.curve = curve
        self.key = key
        self.point = try key.encodedPoint()
    }

    /// Takes only the form that `point` has.
    package init(curve: Curve, point: [UInt8]) throws(CryptographyError) {
        let isWellFormed = curve == .p256 ? point.count == 65 && point.first == 4 : point.count == curve.size
        guard isWellFormed else { throw .invalidKey }
        self.curve = curve
        self.point = point
        self.key = try curve.importKey(point: point, scalar: nil)
    }

    /// Reads a P-256 SubjectPublicKeyInfo. DER allows one encoding for each form of point, so anything else, explicit
    /// curve parameters included, is refused without being parsed.
    package init(der: [UInt8]) throws(CryptographyError) {
        if der.starts(with: Self.p256Header) {
            try self.init(curve: .p256, point: Array(der[Self.p256Header.count...]))
        } else if der.starts(with: Self.compressedP256Header), der.count == Self.compressedP256Header.count + 33 {
            let key = try Curve.p256.importKey(point: Array(der.suffix(33)), scalar: nil)
            try self.init(curve: .p256, point: key.encodedPoint())
        } else {
            throw .invalidKey
        }
    }

    /// Reads a P-256 point in the form of `compressedPoint`.
    package init(compressedPoint: [UInt8]) throws(CryptographyError) {
        try self.init(der: Self.compressedP256Header + compressedPoint)
    }

    /// A P-256 point as SEC 1 compresses it: whether y is odd, and x.
    package var compressedPoint: [UInt8] { [2 | (point.last ?? 0) & 1] + coordinates.x }

    /// The SubjectPublicKeyInfo.
    package var der: [UInt8] { (curve == .p256 ? Self.p256Header : Self.x25519Header) + point }

    /// The coordinates of a P-256 point.
    package var coordinates: (x: [UInt8], y: [UInt8]) {
        (Array(point.dropFirst().prefix(curve.size)), Array(point.suffix(curve.size)))
    }

    /// Checks a DER ECDSA signature.
    package func isValid(signature: [UInt8], forDigest digest: [UInt8]) throws(CryptographyError) -> Bool {
        try key.makeOperation().use { context throws(CryptographyError) in
            try check(EVP_PKEY_verify_init(context))
            defer { ERR_clear_error() }
            return EVP_PKEY_verify(context, signature, signature.count, digest, digest.count) == 1
        }
    }
}
