import CommandKit
import Glibc
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystorePOSIX
import SealedStream
import SecretMemory

struct SealCommand: Subcommand {
    let declaration: Command = Command(
        "seal", summary: "Encrypt a file of any size",
        discussion: ["Needs an aes256 key, or a p256 key that was made with --purpose seal."],
        arguments: [.alias, .input], options: [.context, .outputInPlace, .id, .owner] + KeyUse.options,
        examples: [
            Example("Seal an archive", "tar c notes | keystorectl seal backups -o notes.sealed"),
            Example(
                "Seal for a service", "sudo keystorectl seal config token --owner unit:app.service -o token.sealed"),
        ])

    func run(_ context: Context) throws {
        let input = try context.openInput()
        let output = try context.openOutput(isBinary: true)
        let keystore = try context.connect()
        let sealer = try keystore.key(context.alias, for: .seal)
        // Sealing to a public key is open to anyone.
        let use = try KeyUse(of: sealer, in: keystore, context.invocation, passesGates: sealer.publicKey == nil)
        // A command that feeds this one has asked its own questions by the time it writes.
        if !input.isTerminal, use.mayAsk { _ = try Poll.wait(for: [(input, .input)], until: nil) }
        let key = try FileKey()
        let wrapped = try use.perform { [bytes = key.bytes, words = context.sealingContext] pin, reason in
            try keystore.seal(bytes, with: sealer.alias, context: words, pin: pin, reason: reason)
        }
        try SealedStream.writeEnvelope(wrappedKey: wrapped, to: output.descriptor)
        try ProgressLine.during("Sealing", reading: input) { progress in
            try SealedStream.seal(from: input, to: output.descriptor, key: key, progress: progress)
            try output.finish()
        }
    }
}

struct UnsealCommand: Subcommand {
    /// The most that is shown on a terminal.
    private static let textLimit: Int = 64 << 10

    let declaration: Command = Command(
        "unseal", summary: "Decrypt what 'seal' wrote",
        discussion: [
            "An output file has mode 0600, and appears only if all of the input is authentic. A pipe gets each part "
                + "as it is checked: discard what came through if the command fails."
        ],
        arguments: [.alias, .input], options: [.context, .outputInPlace, .id] + KeyUse.options,
        examples: [Example("Open an archive", "keystorectl unseal backups notes.sealed -o notes.tar")])

    func run(_ context: Context) throws {
        let input = try context.openInput()
        let output = try context.openOutput(isBinary: false, isSecret: true)
        let keystore = try context.connect()
        let sealer = try keystore.key(context.alias, for: .seal)
        let use = try KeyUse(of: sealer, in: keystore, context.invocation)
        let wrapped = try SealedStream.readEnvelope(from: input)
        let key = try FileKey(
            bytes: use.perform { [words = context.sealingContext] pin, reason in
                try keystore.unseal(wrapped, with: sealer.alias, context: words, pin: pin, reason: reason)
            })
        guard !output.descriptor.isTerminal else { return try output.descriptor.write(plainText(of: input, key: key)) }
        try ProgressLine.during("Unsealing", reading: input) { progress in
            try SealedStream.unseal(from: input, key: key, progress: progress) { chunk throws(SystemError) in
                try output.descriptor.write(chunk)
            }
            try output.finish()
        }
    }

    /// The whole plaintext, if it is short and cannot alter a terminal's display.
    private func plainText(of input: Descriptor, key: FileKey) throws -> SecretBytes {
        var text = SecretBytes(copying: [])
        do {
            try SealedStream.unseal(
                from: input, key: key, progress: { _ in },
                deliver: { chunk throws(SystemError) in
                    guard text.count + chunk.count <= Self.textLimit else { throw SystemError("show it", code: EFBIG) }
                    text = SecretBytes(joining: text, chunk)
                })
        } catch {
            guard case .inputOutput(_, EFBIG) = error else { throw error }
            throw Failure.binaryOutput("the result is longer than \(Self.textLimit >> 10) KiB")
        }
        guard text.isPlainText else { throw Failure.binaryOutput("the result is not plain text") }
        return text
    }
}

extension Option {
    /// Each of the two commands undoes the other, so a result that replaces its input loses nothing.
    fileprivate static let outputInPlace: Option = Option(
        output.name, short: output.short, value: "FILE", kind: .output(inPlace: true), summary: output.summary)
    fileprivate static let context: Option = Option(
        "context", value: "TEXT", summary: "Words that must be the same for sealing and unsealing; they are not stored")
}

extension Context {
    fileprivate var sealingContext: [UInt8] { Array((invocation[.context] ?? "").utf8) }
}
