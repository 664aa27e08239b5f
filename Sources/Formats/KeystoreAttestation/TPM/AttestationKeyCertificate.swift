import KeystoreCryptography
import KeystorePOSIX
import KeystoreTPMStructures
import KeystoreText
import KeystoreX509
import SecretMemory

/// A certificate that only the TPM which holds both the endorsement key and the attestation key can open.
package struct SealedCertificates: Sendable {
    /// Releases the key of `sealed`.
    package let credential: Credential
    /// A nonce, and AES-256-GCM of the DER certificates one after the other, leaf first.
    package let sealed: [UInt8]

    package init(credential: Credential, sealed: [UInt8]) {
        self.credential = credential
        self.sealed = sealed
    }

    /// `key` is what the TPM released. The leaf must be for `attestationKey`.
    package func open(with key: SecretBytes, for attestationKey: PublicArea) throws -> [[UInt8]] {
        let ders = Certificate.split(
            try AESGCM.unwrap(sealed, key: key, associatedData: []).disclosed)
        try require(
            Certificate.chain(ders)[0].key == attestationKey.key, .unsuitableKey, "the certificate is for another key")
        return ders
    }
}

/// What a server notes in an attestation key's certificate, as URIs beside the TPM's name, so that it need not keep it.
struct AttestationKeyTerms {
    private static let prefix: String = "urn:keystored:"

    /// SHA-256 of the identity to which it was issued, in hexadecimal.
    let identity: String?
    /// Only that TPM could open the certificate. Release 0.1.0 noted none.
    let machine: MachineID?
    /// The endorsement key's chain, for revocation lists that come later.
    let endorsement: [String]
    /// The ids of the keys that signed that chain, for lists of roots that come later.
    let issuers: [String]
    /// The endorsement key was not checked against a maker's root.
    let isRelaxed: Bool

    var generalNames: [[UInt8]] {
        let terms =
            ["identity:\(identity ?? "")", "machine:\(machine?.text ?? "")"] + endorsement.map { "endorsement:\($0)" }
            + issuers.map { "issuer:\($0)" } + (isRelaxed ? ["relaxed:yes"] : [])
        return terms.map { DER.implicit(6, primitive: Array((Self.prefix + $0).utf8)) }
    }
}

extension AttestationKeyTerms {
    init(_ certificate: Certificate) {
        let uris = certificate.alternativeNames.filter { $0.tag == .context(6) }.map(\.text)
        func values(_ kind: String) -> [String] {
            let start = "\(Self.prefix)\(kind):"
            return uris.filter { $0.utf8.starts(with: start.utf8) }.map { String($0.dropFirst(start.count)) }
        }
        self.init(
            identity: values("identity").first, machine: values("machine").first.flatMap(MachineID.init),
            endorsement: values("endorsement"), issuers: values("issuer"),
            isRelaxed: !values("relaxed").isEmpty)
    }
}

extension Authority {
    private static let attestationKeyUsage: ObjectID = [2, 23, 133, 8, 3]

    /// Certifies an attestation key for `identity`, from what GetEndorsement gave.
    ///
    /// Nothing here shows that the two keys are in one TPM. Only a TPM where they are can open the result.
    package func certify(
        attestationKey: [UInt8], endorsementKey: [UInt8], endorsementCertificates: [[UInt8]], for identity: String,
        under policy: TPMPolicy, at time: Int
    ) throws(Refusal) -> SealedCertificates {
        try EvidenceLimits.check(size: attestationKey.count + endorsementKey.count)
        let attesting = try reading("the attestation key") { try PublicArea(decoding: attestationKey) }
        let endorsing = try reading("the endorsement key") { try PublicArea(decoding: endorsementKey) }
        let path = try policy.verifyEndorsement(
            endorsementCertificates.isEmpty ? [] : Certificate.chain(endorsementCertificates), at: time)
        guard let endorsed = endorsing.key, path[0].key == endorsed else {
            throw Refusal(.unsuitableKey, "the endorsement certificate is for another key")
        }
        try require(
            attesting.attributes.isSuperset(of: [.restricted, .sign]) && !attesting.attributes.contains(.decrypt),
            .unsuitableKey,
            "the attestation key is not a restricted signing key, so it could sign forged statements")
        try attesting.checkBoundToTPM(as: "the attestation key")
        guard let key = attesting.key, key.isFitToAttest else {
            throw Refusal(.unsuitableKey, "the attestation key is neither P-256 nor RSA of 2,048 bits or more")
        }
        let terms = try AttestationKeyTerms(
            identity: sha256(identity.utf8).hex, machine: MachineID(endorsementKey: endorsed),
            endorsement: TPMPolicy.references(to: path),
            issuers: path.dropFirst().map(\.keyID), isRelaxed: policy.isRelaxed)
        return try reading("one of the two keys") {
            let leaf = try issue(
                for: key.der, commonName: nil,
                [
                    CertificateExtension(id: .keyUsage, isCritical: true, value: DER.bits([0x80], unused: 7)),
                    CertificateExtension(
                        id: .extendedKeyUsage, value: DER.sequence([DER.identifier(Self.attestationKeyUsage)])),
                    CertificateExtension(
                        id: .subjectAltName, isCritical: true,
                        value: DER.sequence([TPMIdentity(path[0])?.generalName ?? []] + terms.generalNames)),
                ])
            let secret = try Random.secret(32)
            return SealedCertificates(
                credential: try Credential(of: secret, for: attesting, to: endorsing),
                sealed: try AESGCM.wrap(SecretBytes(copying: leaf + certificate.der), key: secret, associatedData: []))
        }
    }
}

extension PublicArea {
    func checkBoundToTPM(as role: String) throws(Refusal) {
        try require(
            attributes.isSuperset(of: [.fixedTPM, .fixedParent]), .notHardware,
            "\(role) can leave the TPM: it lacks fixedTPM or fixedParent")
        try require(
            attributes.contains(.sensitiveDataOrigin), .notHardware,
            "\(role) was not made in the TPM: it lacks sensitiveDataOrigin")
    }
}

extension PublicHalf {
    fileprivate var isFitToAttest: Bool {
        switch numbers {
        case .rsa(let modulus, _): (256...512).contains(modulus.count)
        case .ec(let bits, _): bits == 256
        case .edwards: false
        }
    }
}
