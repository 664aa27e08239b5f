import KeystoreAPI
import KeystoreJSON

// The calls of io.keystored.Attestation, by what they return. The daemon refuses an owner in any of them, which is
// better than answering for the caller.

extension Call<Endorsement> {
    static func endorsement(_ scope: String, _ owner: String?) -> Call {
        Call("Attestation.GetEndorsement", ["scope": scope, "owner": owner], isRepeatable: true) { try $0.decoded() }
    }
}

extension Call<String> {
    static func machineID(_ owner: String?) -> Call {
        Call("Attestation.GetMachineId", ["owner": owner], isRepeatable: true) { try $0.decoded("id") }
    }
}

extension Call<Void> {
    static func certify(_ credential: AttestationKeyCredential, _ owner: String?) -> Call {
        Call(
            "Attestation.CertifyAttestationKey",
            [
                "scope": credential.scope, "credentialBlob": Bytes(credential.credentialBlob),
                "encryptedSecret": Bytes(credential.encryptedSecret),
                "sealedCertificates": Bytes(credential.sealedCertificates), "owner": owner,
            ], isRepeatable: true
        ) { _ in }
    }
}

extension Call<[UInt8]> {
    static func attestTPM(_ challenge: some Collection<UInt8>, _ scope: String, _ use: Use) -> Call {
        Call("Attestation.AttestTPM", ["challenge": Bytes(Array(challenge)), "scope": scope], for: use) {
            try $0.decoded("attestationObject", as: Bytes.self).array
        }
    }
}

extension Call<[[UInt8]]> {
    static func attestX509(_ challenge: some Collection<UInt8>, _ key: Use) -> Call {
        Call("Attestation.AttestX509", ["challenge": Bytes(Array(challenge))], for: key, isRepeatable: true) {
            try $0.decoded("certificates", as: [Bytes].self).map(\.array)
        }
    }
}
