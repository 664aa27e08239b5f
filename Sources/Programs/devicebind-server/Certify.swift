import CommandKit
import KeystoreAPI
import KeystoreAttestation
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import RelyingParty
import SecretMemory

enum Certify {
    private static let input: Argument = Argument(
        "FILE", kind: .file, isRequired: false,
        summary: "What 'keystorectl endorsement' printed; without it, standard input")
    private static let identity: Option = Option(
        "identity", value: "ID", isRequired: true, summary: "Whose device this is")

    static let declaration: Command = Command(
        "certify", summary: "Certify a TPM's attestation key",
        discussion: [
            "Checks the endorsement key's certificate against tpm_roots, and prints the answer for "
                + "'keystorectl certify', which only that TPM can open. It makes the secrets file if there is none."
        ],
        arguments: [input], options: [identity, .scope, .time],
        examples: [
            Example(
                "Answer a device",
                "devicebind-server certify endorsement.json --identity 42 --config server.yml "
                    + "--secrets-file secrets.json"
            )
        ])

    static func run(_ invocation: Invocation) throws {
        let trust = try invocation.trust()
        guard try !invocation.required(identity).withoutSurroundingBlanks.isEmpty else {
            throw UsageError("--identity is empty", nextStep: "Give the id of the account that the device belongs to.")
        }
        let path = try invocation.required(.secretsFile)
        let text = try SecretBytes(copying: readEvidence(invocation[input], limit: 2 * EvidenceLimits.size))
            .text(of: invocation[input] ?? "the input")
        guard let endorsement = try? Endorsement(json: JSON(parsing: text, maxValues: 64), .ignoreUnknown) else {
            throw Refusal(.malformed, "the input is not the JSON that 'keystorectl endorsement' prints")
        }
        if try ServerSecrets.createIfAbsent(at: path), !invocation.has(.json) {
            invocation.tell("Made \(path). Keep it secret, and back it up.")
        }
        let answer = try trust.certify(
            endorsement, for: invocation.required(identity), by: ServerSecrets(file: path), at: invocation.time())
        try Descriptor.standardOutput.write(answer.line)
    }
}
