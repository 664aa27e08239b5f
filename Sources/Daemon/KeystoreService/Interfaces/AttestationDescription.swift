extension Interface {
    /// What GetInterfaceDescription returns. Programs rely on these names: add to them, and never rename or drop one.
    static let attestationDescription: String = """
        # Evidence about keys. A scope is a server's origin, in plain text; every other string but alias and reason is base64.
        # Apps and units need AllowAttestation=yes. The errors of io.keystored.Keys occur here as well.
        interface io.keystored.Attestation

        # Both keys are TPMT_PUBLIC. An owner gets one attestation key for each of up to 64 scopes.
        method GetEndorsement(scope: string) -> (
          endorsementKey: string,
          endorsementCertificates: []string,
          attestationKey: string
        )

        # Takes a server's answer to GetEndorsement. Only the TPM with both keys can open it.
        method CertifyAttestationKey(
          scope: string,
          credentialBlob: string,
          encryptedSecret: string,
          sealedCertificates: string
        ) -> ()

        # WebAuthn's format tpm, where challenge is the client data hash. The key's gates apply, and no use is counted.
        method AttestTPM(
          alias: string,
          challenge: string,
          scope: string,
          pin: ?string,
          reason: ?string
        ) -> (attestationObject: string)

        # The daemon's own word, as a DER chain in Android's format.
        method AttestX509(alias: string, challenge: string) -> (certificates: []string)

        error AttestationKeyNotCertified(scope: string)
        error CredentialRejected()

        """
}
