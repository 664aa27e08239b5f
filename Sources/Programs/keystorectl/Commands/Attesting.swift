import CommandKit
import KeystoreAPI
import KeystoreAttestation
import KeystoreClient
import KeystoreCommands
import KeystoreJSON
import KeystorePEM
import KeystorePOSIX
import KeystoreText
import KeystoreX509
import SecretMemory

struct AttestCommand: Subcommand {
    private static let challenge: Option = Option(
        "challenge", value: "HEX", isRequired: true, summary: "The server's challenge, of 1 to 128 bytes")
    private static let format: Option = Option(
        "format", value: "FORMAT", kind: .choice(["tpm", "x509"]),
        summary: "The kind of evidence (default: tpm with --scope, else x509)")
    private static let scope: Option = Option("scope", value: "ORIGIN", summary: "The server that TPM evidence is for")

    let declaration: Command = Command(
        "attest", summary: "Give evidence about a key",
        discussion: [
            "The format tpm is the TPM's proof that it holds the key, in CBOR. The server must have certified your "
                + "attestation key first: see 'endorsement'. The format x509 is only the daemon's word, as a PEM chain "
                + "for development servers."
        ],
        arguments: [.alias], options: [challenge, format, scope, .output, .id] + KeyUse.options,
        examples: [
            Example(
                "Prove that a key is in the TPM",
                "keystorectl attest login --challenge 6e6f6e6365 --scope https://login.example.org -o key.cbor")
        ])

    func run(_ context: Context) throws {
        let alias = try context.alias
        let challenge = try context.invocation.bytes(Self.challenge) ?? []
        let isTPM = context.invocation[Self.format].map { $0 == "tpm" } ?? context.invocation.has(Self.scope)
        try context.invocation.refuse([Self.scope], unless: isTPM, "--format tpm")
        let scope = try isTPM ? context.invocation.required(Self.scope).withoutSurroundingBlanks : nil
        try context.invocation.checkStandardInput(secrets: [.pinFile, .passcodeFile])
        let output = try context.openOutput(isBinary: isTPM && !context.wantsJSON)
        let keystore = try context.connect()
        if let scope {
            let object = try KeyUse(of: keystore.key(alias), in: keystore, context.invocation).perform {
                try keystore.attestTPM(alias, challenge: challenge, scope: scope, pin: $0, reason: $1)
            }
            try output.descriptor.write(
                context.wantsJSON ? Array(JSON(["attestationObject": Bytes(object)]).line.utf8) : object)
        } else {
            let chain = try keystore.attestX509(alias, challenge: challenge)
            try output.descriptor.write(
                context.wantsJSON
                    ? JSON(["certificates": chain.map(Bytes.init)]).line
                    : chain.map { PEM.text("CERTIFICATE", $0) }.joined())
        }
        try output.finish()
    }
}

struct MachineIDCommand: Subcommand {
    let declaration: Command = Command(
        "machine-id", summary: "Print the id by which a sign-in server lists this machine",
        discussion: [
            "It is the SHA-256 of the TPM's endorsement key, so it outlives a reinstall and a cleared TPM. Give it only "
                + "to an administrator whom you trust."
        ],
        examples: [Example("For your administrator", "keystorectl machine-id")])

    func run(_ context: Context) throws {
        let id = try context.connect().machineID()
        try context.report(JSON(["id": id]), rows: [[id]])
    }
}

struct EndorsementCommand: Subcommand {
    private static let scope: Option = Option(
        "scope", value: "ORIGIN", isRequired: true, summary: "The server, such as https://login.example.org")
    private static let certificate: Option = Option(
        "certificate", value: "FILE", kind: .file,
        summary: "The endorsement key's certificate and its issuers (PEM or DER), for a TPM that holds none")

    let declaration: Command = Command(
        "endorsement", summary: "Print what a server needs to certify your attestation key",
        discussion: [
            "The result is JSON. It identifies this machine for good, so send it only to a server that you trust."
        ],
        options: [scope, certificate, .output],
        examples: [
            Example("Ask a server", "keystorectl endorsement --scope https://login.example.org -o endorsement.json")
        ])

    func run(_ context: Context) throws {
        let given = try context.invocation[Self.certificate].map { path in
            do {
                return try Certificate.chain(PEM.blocks("CERTIFICATE", in: Files.read(path, limit: 1 << 20))).map(\.der)
            } catch let refusal as Refusal {
                throw Failure(
                    "DamagedInput", cause: "\(path): \(refusal)",
                    nextStep: "Give the certificates in PEM or DER, leaf first.")
            }
        }
        let output = try context.openOutput(isBinary: false)
        var endorsement = try context.connect().endorsement(
            scope: context.invocation.required(Self.scope).withoutSurroundingBlanks)
        endorsement.endorsementCertificates = given ?? endorsement.endorsementCertificates
        guard !endorsement.endorsementCertificates.isEmpty else {
            throw Failure(
                "NoEndorsementCertificate", cause: "this TPM holds no certificate for its endorsement key",
                nextStep:
                    "Get the RSA one from its maker, say with tpm2_getekcertificate, and add --certificate FILE."
            )
        }
        try output.descriptor.write(endorsement.line)
        try output.finish()
    }
}

struct CertifyCommand: Subcommand {
    let declaration: Command = Command(
        "certify", summary: "Take a server's answer to 'endorsement'", arguments: [.input],
        examples: [Example("Keep the server's certificate", "keystorectl certify answer.json")])

    func run(_ context: Context) throws {
        let input = try context.openInput()
        let text = try SecretBytes(readingToEndOf: input, limit: 1 << 20).text(of: input.name)
        guard let answer = try? AttestationKeyCredential(json: JSON(parsing: text, maxValues: 64), .ignoreUnknown)
        else {
            throw Failure(
                "DamagedInput", cause: "\(input.name) is not a server's answer",
                nextStep: "Give the JSON that 'devicebind-server certify' printed.")
        }
        try context.connect().certifyAttestationKey(answer)
        try context.reportDone("Your attestation key for \(answer.scope) is certified.")
    }
}
