import KeystoreClient
import KeystoreJSON
import KeystoreWebClient

/// Gives the evidence for one enrolment.
///
/// A user has one attestation key per server, and its certificate names one identity. So it is certified anew for each
/// enrolment, and the accounts of a folder take turns for as long as this value lives.
struct Attestor {
    private let keystore: Keystore
    private let scope: String
    private let reason: String
    /// Held for TPM evidence only.
    private let turn: FileLock?

    init(for enrollment: Enrollment, in transaction: Transaction, token: SecretBytes) throws {
        keystore = transaction.keystore
        scope = transaction.connection.server.origin.description
        reason = transaction.reason("Enrol this device at")
        guard enrollment.evidence == .tpm else {
            turn = nil
            return
        }
        turn = try FileLock("\(transaction.account.folder)/.attestation.lock", waiting: .seconds(60))
        var endorsement = try keystore.endorsement(scope: scope)
        endorsement.endorsementCertificates = enrollment.endorsementCertificates ?? endorsement.endorsementCertificates
        guard !endorsement.endorsementCertificates.isEmpty else { throw DeviceBindingError.noEndorsementCertificate }
        let credential: AttestationKeyCredential = try transaction.connection.send(
            "POST", "/device/attestation-key", endorsement.json, token: token
        ).decoded()
        guard credential.scope == scope else {
            throw transaction.connection.badReply("it calls itself \(credential.scope.prefix(Limits.scope))")
        }
        try keystore.certifyAttestationKey(credential)
    }

    /// Exactly one of the two.
    func evidence(about key: KeyAlias, challenge: [UInt8]) throws(KeystoreError) -> (tpm: Bytes?, chain: [Bytes]?) {
        guard turn != nil else { return (nil, try keystore.attestX509(key.text, challenge: challenge).map(Bytes.init)) }
        return (Bytes(try keystore.attestTPM(key.text, challenge: challenge, scope: scope, reason: reason)), nil)
    }
}
