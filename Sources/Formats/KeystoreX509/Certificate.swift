import KeystoreCryptography
import KeystorePOSIX
import KeystoreText

/// An X.509 certificate, read tolerantly. An extension is parsed only when it is asked for, since real devices ship
/// malformed ones, and the signature is checked over the bytes as they came.
package struct Certificate: Sendable {
    package let der: [UInt8]
    package let serialNumber: ASN1
    /// Its bytes without leading zeros.
    package let serial: [UInt8]
    package let issuer: ASN1
    package let subject: ASN1
    /// Seconds since 1970. Nil if the dates cannot be read.
    package let validity: ClosedRange<Int>?
    package let publicKeyInfo: ASN1
    /// Nil for an algorithm or a curve that is not known.
    package let key: PublicHalf?
    /// SHA-256 of the SubjectPublicKeyInfo, in lowercase hexadecimal.
    package let keyID: String
    private let extensions: [(id: ObjectID, value: ASN1)]
    private let signed: [UInt8]
    private let algorithm: ObjectID
    private let signature: [UInt8]

    package init(der: [UInt8]) throws {
        let outer = try ASN1(der).children(atLeast: 3)
        var fields = try outer[0].children(atLeast: 1)
        if fields[0].tag == .context(0) { fields.removeFirst() }
        guard outer.count == 3, fields.count >= 6 else { throw MalformedASN1() }
        algorithm = try fields[1].children(atLeast: 1)[0].identifier()
        guard try outer[1].children(atLeast: 1)[0].identifier() == algorithm else { throw MalformedASN1() }
        let dates = try fields[3].children().compactMap { try? $0.time() }
        self.der = der
        serialNumber = fields[0]
        serial = try fields[0].magnitude()
        issuer = fields[2]
        subject = fields[4]
        validity = dates.count == 2 && dates[0] <= dates[1] ? dates[0]...dates[1] : nil
        publicKeyInfo = fields[5]
        key = try PublicHalf(info: fields[5])
        keyID = try HashFunction.sha256.hash(Array(fields[5].encoded)).hex
        extensions = try fields[6...].filter { $0.tag == .context(3) }.flatMap { try $0.inner().children() }.map {
            entry in
            let parts = try entry.children(atLeast: 2)
            return (try parts[0].identifier(), parts[parts.count - 1])
        }
        signed = Array(outer[0].encoded)
        signature = try outer[2].bits()
    }

    /// Splits certificates that lie one after the other, as in a TPM's NV memory. A TPM 1.2 header before them and any
    /// padding after them are dropped.
    package static func split(_ bytes: [UInt8]) -> [[UInt8]] {
        var rest = bytes.dropFirst(bytes.starts(with: [0x10, 0x01, 0x00]) ? 7 : 0)
        var ders: [[UInt8]] = []
        while rest.first == 0x30, let value = try? ASN1(takingFrom: &rest) { ders.append(Array(value.encoded)) }
        return ders
    }

    /// `key`, also where a point is compressed or a curve spelt out, as users' own certificates may have it.
    package var keyInAnyForm: PublicHalf? {
        key?.kind == nil ? PublicHalf(inAnyForm: Array(publicKeyInfo.encoded)) : key
    }

    package func has(_ id: ObjectID) -> Bool { extensions.contains { $0.id == id } }

    /// An extension's value. One that is there twice is malformed.
    package func value(of id: ObjectID) throws(MalformedASN1) -> ASN1? {
        let found = extensions.filter { $0.id == id }.map(\.value)
        guard found.count <= 1 else { throw MalformedASN1() }
        return try found.first?.inner()
    }

    /// Its GeneralNames. Empty if they cannot be read.
    package var alternativeNames: [ASN1] { (try? value(of: .subjectAltName)?.children()) ?? [] }

    package var isAuthority: Bool { (try? value(of: .basicConstraints)?.children().first?.boolean()) == true }

    package var hasAcceptableAlgorithm: Bool { ObjectID.signatureSchemes[algorithm] != nil }

    /// Names play no part. SHA-1 is not accepted.
    package func isSigned(by key: PublicHalf?) -> Bool {
        guard let key, let scheme = ObjectID.signatureSchemes[algorithm], scheme.isRSA == key.isRSA else {
            return false
        }
        return key.isValid(signature: signature, for: signed, hash: scheme.hash)
    }
}

extension ASN1 {
    /// The attributes of a distinguished name.
    package func attributes() throws -> [ObjectID: String] {
        try children().flatMap { try $0.children(of: .set) }.reduce(into: [:]) { attributes, entry in
            let parts = try entry.children(atLeast: 2)
            attributes[try parts[0].identifier()] = parts[1].text
        }
    }
}

extension ObjectID {
    package static let commonName: ObjectID = [2, 5, 4, 3]
    package static let serialNumber: ObjectID = [2, 5, 4, 5]
    package static let keyUsage: ObjectID = [2, 5, 29, 15]
    package static let subjectAltName: ObjectID = [2, 5, 29, 17]
    package static let basicConstraints: ObjectID = [2, 5, 29, 19]
    package static let extendedKeyUsage: ObjectID = [2, 5, 29, 37]
    package static let ecdsaWithSHA256: ObjectID = [1, 2, 840, 10_045, 4, 3, 2]

    fileprivate static let signatureSchemes: [ObjectID: (isRSA: Bool, hash: HashFunction)] = [
        ecdsaWithSHA256: (false, .sha256), [1, 2, 840, 10_045, 4, 3, 3]: (false, .sha384),
        [1, 2, 840, 10_045, 4, 3, 4]: (false, .sha512),
        [1, 2, 840, 113_549, 1, 1, 11]: (true, .sha256), [1, 2, 840, 113_549, 1, 1, 12]: (true, .sha384),
        [1, 2, 840, 113_549, 1, 1, 13]: (true, .sha512),
    ]
}
