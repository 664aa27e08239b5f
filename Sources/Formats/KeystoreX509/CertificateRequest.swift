import KeystoreCryptography

/// PKCS#10, as in RFC 2986.
package struct CertificateRequest {
    private static let extensionRequest: ObjectID = [1, 2, 840, 113_549, 1, 9, 14]

    private let subject: DistinguishedName
    private let names: [[UInt8]]

    /// `names` are the encoded alternative names. Nil if the request would name nobody.
    package init?(subject: DistinguishedName, names: [[UInt8]]) {
        guard !subject.isEmpty || !names.isEmpty else { return nil }
        self.subject = subject
        self.names = names
    }

    /// `hash` is nil for Ed25519, and `padding` is set for RSA alone.
    package func der(for key: PublicHalf, hash: HashFunction?, padding: RSAPadding?, sign: ([UInt8]) throws -> [UInt8])
        rethrows
        -> [UInt8]
    {
        let body = DER.sequence([DER.integer(0), subject.der, key.der, DER.explicit(0, attributes)])
        return DER.sequence([body, DER.sequence(Self.algorithm(hash, padding)), DER.bits(try sign(body))])
    }

    private var attributes: [UInt8] {
        guard !names.isEmpty else { return [] }
        // RFC 5280 wants the extension critical where it is the only name.
        let entry = CertificateExtension(id: .subjectAltName, isCritical: subject.isEmpty, value: DER.sequence(names))
        return DER.sequence([DER.identifier(Self.extensionRequest), DER.set([DER.sequence([entry.der])])])
    }

    /// The parts of the AlgorithmIdentifier, from RFC 8410, RFC 5758 and RFC 4055.
    private static func algorithm(_ hash: HashFunction?, _ padding: RSAPadding?) -> [[UInt8]] {
        guard let hash else { return [DER.identifier([1, 3, 101, 112])] }
        // Each family numbers SHA-256, SHA-384 and SHA-512 in a row.
        let step = (hash.size - 32) / 16
        switch padding {
        case nil: return [DER.identifier([1, 2, 840, 10_045, 4, 3, 2 + step])]
        case .pkcs1: return [DER.identifier([1, 2, 840, 113_549, 1, 1, 11 + step]), DER.null]
        case .pss(let saltLength):
            let digest = DER.sequence([DER.identifier([2, 16, 840, 1, 101, 3, 4, 2, 1 + step]), DER.null])
            let mask = DER.sequence([DER.identifier([1, 2, 840, 113_549, 1, 1, 8]), digest])
            return [
                DER.identifier([1, 2, 840, 113_549, 1, 1, 10]),
                DER.sequence([
                    DER.explicit(0, digest), DER.explicit(1, mask),
                    DER.explicit(2, DER.integer(saltLength ?? hash.size)),
                ]),
            ]
        }
    }
}
