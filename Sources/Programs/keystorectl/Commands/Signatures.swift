import CommandKit
import Cryptography
import Glibc
import JSON
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import POSIX

struct SignCommand: Subcommand {
    let declaration: Command = Command(
        "sign", summary: "Sign a file",
        discussion: [
            "A p256 key gives a DER ECDSA signature over the SHA-256 of a file of any size. An hmacSha256 key gives "
                + "the tag of up to 1 MiB."
        ],
        arguments: [.alias, .input], options: [.output, .owner] + KeyUse.options,
        examples: [
            Example("Sign a file", "keystorectl sign release app.tar -o app.sig"),
            Example("Check it elsewhere", "openssl dgst -sha256 -verify release.pem -signature app.sig app.tar"),
        ])

    func run(_ context: Context) throws {
        let input: Descriptor = try context.openInput()
        let output: Output = try context.openOutput(isBinary: !context.wantsJSON)
        let keystore: Keystore = try context.connect()
        let signature: [UInt8] = try keystore.sign(
            input, with: keystore.key(context.alias, for: .sign), context.invocation)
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
        arguments: [.alias, message], options: [signature, .owner] + KeyUse.options,
        examples: [Example("Check a file", "keystorectl verify release app.tar --signature app.sig")])

    func run(_ context: Context) throws {
        let messagePath: String = try context.invocation.required(Self.message)
        let signaturePath: String = try context.invocation.required(Self.signature)
        guard messagePath != "-" || signaturePath != "-" else {
            throw UsageError("the file and the signature cannot both be standard input", nextStep: "Put one in a file.")
        }
        try context.invocation.checkStandardInput(
            secrets: [.pinFile, .passcodeFile], data: [messagePath, signaturePath])
        let input: Descriptor = try .input(path: messagePath)
        let signature: [UInt8] = try Array(unsafeUninitializedCapacity: Self.signatureLimit) { buffer, count in
            count = try Descriptor.input(path: signaturePath).fill(UnsafeMutableRawBufferPointer(buffer))
        }
        let keystore: Keystore = try context.connect()
        let key: Key = try keystore.key(context.alias, for: .sign)
        let isValid: Bool =
            try key.algorithm == .hmacSha256
            ? keystore.sign(input, with: key, context.invocation).equalsInConstantTime(signature)
            : PublicKey(of: key).isValid(signature: signature, forDigest: input.sha256())
        guard isValid else {
            throw Failure(
                "BadSignature", cause: "this is not a signature of \(input.name) by the key '\(key.alias)'",
                nextStep: "Check that the file, the signature and the key belong together.")
        }
        try context.report(JSON(["valid": true]), rows: [["The signature is good."]])
    }
}

extension Keystore {
    fileprivate func sign(_ input: Descriptor, with key: Key, _ invocation: Invocation) throws -> [UInt8] {
        let use: KeyUse = try KeyUse(of: key, in: self, invocation)
        guard key.algorithm == .hmacSha256 else {
            let digest: [UInt8] = try input.sha256()
            return try use.perform { try sign(digest: digest, with: key.alias, hash: .sha256, pin: $0, reason: $1) }
        }
        let message: [UInt8]
        do {
            message = try input.readToEnd(limit: Limits.data)
        } catch {
            guard error.code == EFBIG else { throw error }
            throw Failure(
                cause: "\(input.name) is longer than the \(Limits.data >> 20) MiB that an HMAC key takes",
                nextStep: "Sign a digest of it, or use a p256 key.")
        }
        return try use.perform { try sign(message, with: key.alias, pin: $0, reason: $1) }
    }
}

extension Descriptor {
    fileprivate func sha256() throws -> [UInt8] {
        let buffer: UnsafeMutableRawBufferPointer = .allocate(byteCount: 64 << 10, alignment: 16)
        defer { buffer.deallocate() }
        return try ProgressLine.during("Hashing", reading: self) { progress in
            var digester: Digester = try Digester(.sha256)
            var done: Int = 0
            while case let count = try read(into: buffer), count > 0 {
                try digester.update(UnsafeRawBufferPointer(rebasing: buffer[..<count]))
                done += count
                progress(done)
            }
            return try digester.finish()
        }
    }
}
