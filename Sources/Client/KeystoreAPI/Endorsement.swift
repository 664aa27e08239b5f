import KeystoreJSON

/// What a server needs in order to certify an attestation key. It identifies the machine for good.
public struct Endorsement: Codable, Hashable, Sendable {
    /// A TPMT_PUBLIC.
    public let endorsementKey: [UInt8]
    /// In DER, leaf first. Some firmware TPMs hold none; then put the maker's here.
    public var endorsementCertificates: [[UInt8]]
    /// A TPMT_PUBLIC.
    public let attestationKey: [UInt8]

    package init(endorsementKey: [UInt8], endorsementCertificates: [[UInt8]], attestationKey: [UInt8]) {
        self.endorsementKey = endorsementKey
        self.endorsementCertificates = endorsementCertificates
        self.attestationKey = attestationKey
    }
}

extension Endorsement: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        endorsementKey = try fields.required("endorsementKey", as: Bytes.self).array
        endorsementCertificates = try fields.required("endorsementCertificates", as: [Bytes].self).map(\.array)
        attestationKey = try fields.required("attestationKey", as: Bytes.self).array
    }

    package var json: JSON {
        JSON([
            "endorsementKey": Bytes(endorsementKey), "endorsementCertificates": endorsementCertificates.map(Bytes.init),
            "attestationKey": Bytes(attestationKey),
        ])
    }
}

/// A server's answer to an `Endorsement`: the attestation key's certificates, which only that TPM can open.
public struct AttestationKeyCredential: Codable, Hashable, Sendable {
    /// The server's origin.
    public let scope: String
    /// The content of a TPM2B_ID_OBJECT.
    public let credentialBlob: [UInt8]
    /// The content of a TPM2B_ENCRYPTED_SECRET.
    public let encryptedSecret: [UInt8]
    /// The certificates, encrypted under the secret that the TPM recovers from the two above.
    public let sealedCertificates: [UInt8]

    /// Takes the fields of a server's answer.
    public init(
        scope: String, credentialBlob: some Collection<UInt8>, encryptedSecret: some Collection<UInt8>,
        sealedCertificates: some Collection<UInt8>
    ) {
        self.scope = scope
        self.credentialBlob = Array(credentialBlob)
        self.encryptedSecret = Array(encryptedSecret)
        self.sealedCertificates = Array(sealedCertificates)
    }
}

extension AttestationKeyCredential: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        scope = try fields.required("scope")
        credentialBlob = try fields.required("credentialBlob", as: Bytes.self).array
        encryptedSecret = try fields.required("encryptedSecret", as: Bytes.self).array
        sealedCertificates = try fields.required("sealedCertificates", as: Bytes.self).array
    }

    package var json: JSON {
        JSON([
            "scope": scope, "credentialBlob": Bytes(credentialBlob), "encryptedSecret": Bytes(encryptedSecret),
            "sealedCertificates": Bytes(sealedCertificates),
        ])
    }
}
