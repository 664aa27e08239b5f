import KeystoreCryptography
import KeystoreX509

/// What a certificate's alternative name says of a TPM.
package struct TPMIdentity: Equatable, Sendable {
    private static let ids: [ObjectID] = [[2, 23, 133, 2, 1], [2, 23, 133, 2, 2], [2, 23, 133, 2, 3]]

    /// "id:" and the vendor's four bytes in hexadecimal.
    package let manufacturer: String
    package let model: String
    package let version: String

    /// Nil if the certificate names no TPM.
    package init?(_ certificate: Certificate) {
        let found = certificate.alternativeNames.filter { $0.tag == .context(4) }.compactMap {
            try? $0.inner().attributes()
        }
        let values = Self.ids.compactMap { id in found.lazy.compactMap { $0[id] }.first }
        guard values.count == 3 else { return nil }
        manufacturer = values[0]
        model = values[1]
        version = values[2]
    }

    /// A GeneralName as WebAuthn wants it, with a vendor from the TCG's registry. swtpm gives IBM's PCI id instead.
    var generalName: [UInt8] {
        let vendor = manufacturer == "id:00001014" ? "id:49424D00" : manufacturer
        return DER.explicit(4, Authority.name(Array(zip(Self.ids, [vendor, model, version]))))
    }
}
