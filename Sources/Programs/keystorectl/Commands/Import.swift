import CommandKit
import Glibc
import KeyFiles
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystoreCryptography
import KeystorePEM
import KeystorePOSIX
import KeystoreX509
import SecretMemory

struct ImportCommand: Subcommand {
    private static let file: Argument = Argument(
        "FILE", kind: .file, summary: "The private key, as PEM, DER or OpenSSH; - is standard input")
    private static let password: Option = Option(
        Option.passwordFile.name, value: "FILE", kind: .file,
        summary: "Read an encrypted key's passphrase from this file; - is standard input")

    let declaration: Command = Command(
        "import", summary: "Take in a private key from a file",
        discussion: [
            "The key may be p256, p384, rsa2048, rsa3072, rsa4096 or ed25519. A passphrase is asked for only if it is needed.",
            "The file is left as it is, and still holds the key. An imported key is never attested.",
        ],
        arguments: [.alias, file], options: [password] + NewKey.options + [.owner],
        examples: [
            Example("Take in an SSH key", "keystorectl import ssh/work ~/.ssh/id_ecdsa"),
            Example("Give a service its key", "keystorectl import pkcs11/tls key.pem --owner unit:nginx.service"),
        ])

    func run(_ context: Context) throws {
        let path = try context.invocation.required(Self.file)
        try context.invocation.checkStandardInput(secrets: [Self.password, .pinFile], data: [path])
        let new = try NewKey(context.invocation)
        let input: Descriptor = try .input(path: path)
        let file = try input.readKeyFile()
        let keystore = try context.connect()
        let pair = try read(file, named: input.name, context.invocation)
        let recoverable = try new.isRecoverable(for: .sign, in: keystore, context) ?? false
        let key = try keystore.importKey(
            context.alias, privateKey: pair.pkcs8(), purpose: new.purpose, securityLevel: new.level,
            policy: new.policy, pin: new.readPIN(), requireTPMGuard: new.needsTPMGuard, attributes: new.attributes,
            recoverable: recoverable)
        try new.announce(key, in: context)
        let source = try path != "-" && input.status().kind == .regular ? input.name : "its source"
        Keystorectl.program.tell("\(source) still holds the key, and the keystore cannot protect that copy")
        if PEMBlock.all(in: file).contains(where: { !$0.certificates.isEmpty }) {
            Keystorectl.program.tell(
                "its certificates were left out; 'keystorectl certificate set' takes the same file")
        }
    }

    private func read(_ file: SecretBytes, named name: String, _ invocation: Invocation) throws -> KeyPair {
        do {
            return try KeyFile.read(file) {
                try SecretSource(Self.password, in: invocation, for: "the passphrase of \(name)")
                    .read("Passphrase of \(name.printable)")
            }
        } catch let error as KeyFileError {
            throw error.failure(in: name)
        } catch let error as KeyDecodingError {
            throw error.failure(in: name)
        }
    }
}

extension Descriptor {
    /// A file of keys or certificates. Either kind may hold a private key.
    func readKeyFile() throws -> SecretBytes {
        do {
            return try SecretBytes(readingToEndOf: self, limit: PEM.sizeLimit)
        } catch {
            guard error.code == EFBIG else { throw error }
            throw Failure.wrongInput(
                "\(name) is too large to be a key or its certificates: the limit is \(PEM.sizeLimit >> 20) MiB",
                "Check the path.")
        }
    }
}
