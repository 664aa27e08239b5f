import CommandKit
import Glibc
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

struct DecryptCommand: Subcommand {
    private static let hash: Option = Option(
        "hash", value: "HASH", kind: .choice(["sha1"] + HashAlgorithm.allCases.map(\.rawValue)),
        default: HashAlgorithm.sha256.rawValue, summary: "The hash that the sender used for OAEP and for MGF1")

    let declaration: Command = Command(
        "decrypt", summary: "Open what was encrypted to an RSA key with OAEP",
        discussion: ["Needs an RSA key that was made with --purpose decrypt. An output file has mode 0600."],
        arguments: [.alias, .input], options: [hash, .output, .id] + KeyUse.options,
        examples: [Example("Open a session key", "keystorectl decrypt inbox key.enc -o key.bin")])

    func run(_ context: Context) throws {
        let input = try context.openInput()
        let output = try context.openOutput(isBinary: false, isSecret: true)
        let keystore = try context.connect()
        let key = try keystore.key(context.alias, for: .decrypt)
        let use = try KeyUse(of: key, in: keystore, context.invocation)
        let hash = HashAlgorithm(rawValue: try context.invocation.required(Self.hash))
        // A longer file is cut here, and then fails as any other wrong ciphertext does.
        let ciphertext = try input.read(upTo: PublicHalf.Kind.rsa4096.size + 1)
        let plaintext: SecretBytes
        do {
            plaintext = try use.perform { [keystore = keystore.expecting(id: key.id)] pin, reason in
                try keystore.decrypt(ciphertext, with: key.alias, hash: hash, pin: pin, reason: reason)
            }
        } catch let error as KeystoreError where error == .unsealFailed {
            throw Failure(
                "UnsealFailed",
                cause: "\(input.name) was not encrypted to the key '\(key.alias)' with OAEP and \(hash)",
                nextStep: "Check the key and --hash, and that the file holds the bare ciphertext, not base64.")
        }
        guard plaintext.isPlainText || !output.descriptor.isTerminal else {
            throw Failure.binaryOutput("the result is not plain text")
        }
        try output.descriptor.write(plaintext)
        try output.finish()
    }
}
