import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import SSHWire

struct PublicCommand: Subcommand {
    private static let format: Option = Option(
        "format", value: "FORMAT", kind: .choice(["pem", "der", "ssh", "jwk"]), default: "pem", summary: "The encoding")

    let declaration: Command = Command(
        "public", summary: "Write a key's public half", arguments: [.alias], options: [format, .output, .id, .owner],
        examples: [Example("Export a key for openssl", "keystorectl public release -o release.pem")])

    func run(_ context: Context) throws {
        let format = try context.invocation.required(Self.format)
        let key = try PublicHalf(of: context.connect().key(context.alias))
        let output = try context.openOutput(isBinary: format == "der" && !context.wantsJSON)
        switch format {
        case "jwk":
            try output.descriptor.write(key.jwk.line)
        case "der":
            try output.descriptor.write(
                context.wantsJSON ? Array(JSON(["publicKey": Bytes(key.der)]).line.utf8) : key.der)
        default:
            let text = format == "ssh" ? key.sshLine(comment: try context.alias) + "\n" : key.pem
            try output.descriptor.write(context.wantsJSON ? JSON(["publicKey": text]).line : text)
        }
        try output.finish()
    }
}
