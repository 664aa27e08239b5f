import KeystoreCryptography

/// An extension that is written into a certificate or a request.
package struct CertificateExtension {
    let der: [UInt8]

    package init(id: ObjectID, isCritical: Bool = false, value: [UInt8]) {
        der = DER.sequence([DER.identifier(id), isCritical ? DER.boolean(true) : [], DER.octets(value)])
    }
}
