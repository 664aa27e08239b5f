import AgePlugin
import AgeWire
import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import SSHWire

struct PublicCommand: Subcommand {
    private static let format: Option = Option(
        "format", value: "FORMAT", kind: .choice(["pem", "der", "ssh", "jwk", "age", "age-plugin", "age-identity"]),
        default: "pem", summary: "The encoding")

    let declaration: Command = Command(
        "public", summary: "Write a key's public half", arguments: [.alias], options: [format, .output, .id, .owner],
        examples: [
            Example("Export a key for openssl", "keystorectl public release -o release.pem"),
            Example("Get a recipient for age 1.3 or later", "keystorectl public age/notes --format age"),
        ])

    func run(_ context: Context) throws {
        let format = try context.invocation.required(Self.format)
        let described = try context.connect().key(context.alias)
        let key = try PublicHalf(of: described)
        let output = try context.openOutput(isBinary: format == "der" && !context.wantsJSON)
        switch format {
        case "jwk":
            try output.descriptor.write(key.jwk.line)
        case "der":
            try output.descriptor.write(
                context.wantsJSON ? Array(JSON(["publicKey": Bytes(key.der)]).line.utf8) : key.der)
        default:
            let text =
                switch format {
                case "ssh": key.sshLine(comment: described.alias) + "\n"
                case "age": try ageLine(of: described, as: .native)
                case "age-plugin": try ageLine(of: described, as: .plugin)
                case "age-identity": try ageLine(of: described, as: .identity)
                default: key.pem
                }
            try output.descriptor.write(context.wantsJSON ? JSON(["publicKey": text]).line : text)
        }
        try output.finish()
    }

    /// What was encrypted to any other key could not be decrypted.
    private func ageLine(of key: Key, as form: TaggedRecipient.Form) throws(Failure) -> String {
        guard let recipient = AgeKey(key)?.recipient else {
            throw Failure(
                cause:
                    "age cannot use '\(key.alias)': it takes only p256 keys under \(AgeKey.prefix) with the purpose agree",
                nextStep: "Make one with 'keystorectl create \(AgeKey.prefix)NAME --purpose agree'.")
        }
        return recipient.text(as: form) + "\n"
    }
}
