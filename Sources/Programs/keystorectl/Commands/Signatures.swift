import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX

struct SignCommand: Subcommand {
    let declaration: Command = Command(
        "sign", summary: "Sign a file",
        discussion: [
            "ECDSA and RSA keys sign the digest of a file of any size, and an ECDSA signature is DER. ed25519 and "
                + "hmacSha256 keys take the whole file, of up to 1 MiB."
        ],
        arguments: [.alias, .input], options: [.output, .id, .owner] + SigningScheme.options + KeyUse.options,
        examples: [
            Example("Sign a file", "keystorectl sign release app.tar -o app.sig"),
            Example("Check it elsewhere", "openssl dgst -sha256 -verify release.pem -signature app.sig app.tar"),
        ])

    func run(_ context: Context) throws {
        let input = try context.openInput()
        let output = try context.openOutput(isBinary: !context.wantsJSON)
        let keystore = try context.connect()
        let key = try keystore.key(context.alias, for: .sign)
        let scheme = try SigningScheme(for: key, context.invocation)
        let use = try KeyUse(of: key, in: keystore, context.invocation)
        let signature = try scheme.sign(scheme.read(input), in: keystore, use)
        try output.descriptor.write(
            context.wantsJSON ? Array(JSON(["signature": Bytes(signature)]).line.utf8) : signature)
        try output.finish()
    }
}

struct VerifyCommand: Subcommand {
    /// More than any signature has. A longer file is cut here, and then fails as any other wrong signature does.
    private static let signatureLimit: Int = 4096
    private static let message: Argument = Argument(
        "FILE", kind: .file, summary: "What was signed; - is standard input")
    private static let signature: Option = Option(
        "signature", value: "FILE", kind: .file, isRequired: true, summary: "The signature, as 'sign' wrote it")

    let declaration: Command = Command(
        "verify", summary: "Check a signature",
        discussion: ["Exits 0 if the signature is good and 1 if it is not. Checking an HMAC is a use of the key."],
        arguments: [.alias, message], options: [signature, .id, .owner] + SigningScheme.options + KeyUse.options,
        examples: [Example("Check a file", "keystorectl verify release app.tar --signature app.sig")])

    func run(_ context: Context) throws {
        let messagePath = try context.invocation.required(Self.message)
        let signaturePath = try context.invocation.required(Self.signature)
        guard messagePath != "-" || signaturePath != "-" else {
            throw UsageError("the file and the signature cannot both be standard input", nextStep: "Put one in a file.")
        }
        try context.invocation.checkStandardInput(
            secrets: [.pinFile, .passcodeFile], data: [messagePath, signaturePath])
        let input: Descriptor = try .input(path: messagePath)
        let signature = try Descriptor.input(path: signaturePath).read(upTo: Self.signatureLimit)
        let keystore = try context.connect()
        let key = try keystore.key(context.alias, for: .sign)
        let scheme = try SigningScheme(for: key, context.invocation)
        let isValid: Bool
        if key.algorithm == .hmacSha256 {
            let use = try KeyUse(of: key, in: keystore, context.invocation)
            isValid = try scheme.sign(scheme.read(input), in: keystore, use).equalsInConstantTime(signature)
        } else {
            isValid = try PublicHalf(of: key).isValid(signature: signature, for: scheme.read(input))
        }
        guard isValid else {
            throw Failure(
                "BadSignature", cause: "this is not a signature of \(input.name) by the key '\(key.alias)'",
                nextStep: "Check that the file, the signature and the key belong together, and any --hash or --padding."
            )
        }
        try context.report(JSON(["valid": true]), rows: [["The signature is good."]])
    }
}
