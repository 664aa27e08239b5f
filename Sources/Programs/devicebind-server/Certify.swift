import Attestation
import CommandKit
import JSON
import KeystoreAPI
import POSIX
import RelyingParty
import SecretMemory
import TPMStructures

enum Certify {
    private static let input: Argument = Argument(
        "FILE", kind: .file, isRequired: false,
        summary: "What 'keystorectl endorsement' printed; without it, standard input")
    private static let identity: Option = Option(
        "identity", value: "ID", isRequired: true, summary: "Whose device this is")

    static let declaration: Command = Command(
        "certify", summary: "Certify a TPM's attestation key",
        discussion: [
            "Checks the endorsement key's certificate against tpm_roots, and prints the answer for 'keystorectl certify', which only "
                + "that TPM can open. It makes the secrets file if there is none."
        ],
        arguments: [input], options: [identity, .scope],
        examples: [
            Example(
                "Answer a device",
                "devicebind-server certify endorsement.json --identity 42 --config server.yml --secrets-file secrets.json"
            )
        ])

    static func run(_ invocation: Invocation) throws -> ExitStatus {
        let trust: Trust = try invocation.trust()
        guard try !invocation.required(identity).withoutSurroundingBlanks.isEmpty else {
            throw UsageError("--identity is empty", nextStep: "Give the id of the account that the device belongs to.")
        }
        let path: String = try invocation.required(.secretsFile)
        let text: SecretBytes = SecretBytes(
            copying: try readEvidence(invocation[input], limit: 2 * EvidenceLimits.size)
        ).withoutTextFraming
        guard let endorsement = try? Endorsement(json: JSON(parsing: text, maxValues: 64), .ignoreUnknown) else {
            throw Refusal(.malformed, "the input is not the JSON that 'keystorectl endorsement' prints")
        }
        if try ServerSecrets.createIfAbsent(at: path), !invocation.has(.json) {
            DevicebindServer.program.tell("Made \(path). Keep it secret, and back it up.")
        }
        let made: SealedCertificates = try ServerSecrets(file: path).attestationIssuer.certify(
            attestationKey: endorsement.attestationKey, endorsementKey: endorsement.endorsementKey,
            endorsementCertificates: endorsement.endorsementCertificates, for: invocation.required(identity),
            under: trust.tpm,
            at: invocation.time())
        let answer: AttestationKeyCredential = AttestationKeyCredential(
            scope: trust.scope, credentialBlob: made.credential.blob, encryptedSecret: made.credential.encryptedSeed,
            sealedCertificates: made.sealed)
        try Descriptor.standardOutput.write(answer.line)
        return .done
    }
}
