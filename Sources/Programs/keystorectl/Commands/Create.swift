import CommandKit
import KeystoreAPI
import KeystoreClient
import SecretMemory

struct CreateCommand: Subcommand {
    private static let algorithm: Option = Option(
        "algorithm", value: "NAME", kind: .choice(Algorithm.allCases.map(\.rawValue)),
        default: Algorithm.p256.rawValue, summary: "The kind of key")
    private static let ifAbsent: Option = Option("if-absent", summary: "Accept an existing key if it is as asked for")

    let declaration: Command = Command(
        "create", summary: "Make a key",
        discussion: [
            "A key has one purpose. aes256 seals and the others sign, but --purpose lets p256 seal or agree, and RSA decrypt.",
            "Its policy can later be made stricter, but never looser. The daemon refuses any restriction that it does not enforce.",
            "A key dies with this machine unless it is made recoverable. On a terminal, you are asked about one that does not sign.",
        ],
        arguments: [.alias],
        options: [algorithm] + NewKey.options + [ifAbsent, .owner],
        examples: [
            Example("Make a signing key", "keystorectl create release"),
            Example(
                "Have a key for sealing files",
                "keystorectl create backups --algorithm aes256 --recoverable --if-absent"),
            Example("Have every use ask for your passcode", "keystorectl create login --authenticate passcode"),
        ])

    func run(_ context: Context) throws {
        let algorithm = Algorithm(rawValue: try context.invocation.required(Self.algorithm))
        let new = try NewKey(context.invocation)
        let keystore = try context.connect()
        let recoverable = try new.isRecoverable(for: algorithm.defaultPurpose, in: keystore, context)
        let pin = try new.readPIN()
        let key =
            try context.invocation.has(Self.ifAbsent)
            ? keystore.createKeyIfAbsent(
                context.alias, algorithm, purpose: new.purpose, securityLevel: new.level, policy: new.policy, pin: pin,
                requireTPMGuard: new.needsTPMGuard, attributes: new.attributes, recoverable: recoverable)
            : keystore.createKey(
                context.alias, algorithm, purpose: new.purpose, securityLevel: new.level, policy: new.policy, pin: pin,
                requireTPMGuard: new.needsTPMGuard, attributes: new.attributes, recoverable: recoverable ?? false)
        try new.announce(key, in: context)
    }
}
