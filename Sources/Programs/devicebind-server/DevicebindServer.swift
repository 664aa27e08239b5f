import CommandKit
import Glibc
import KeystoreAPI
import KeystoreAttestation
import KeystoreDatabase
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import RelyingParty

@main
enum DevicebindServer {
    private static let subcommands: [any Subcommand<Invocation>] = [Serve(), Identities(), Machines()]

    static let program: Program = Program(
        version: Release.version, manualSection: 8,
        root: Command(
            "devicebind-server", summary: "Sign users in with keys that are in a TPM or a phone's secure hardware",
            discussion: ["Exit status: 0 done or accepted, 1 failed, 2 usage, 3 refused, 4 not found."],
            options: [.json, .config, .secretsFile, .dev],
            examples: [
                Example("Serve on loopback, with SQLite", "devicebind-server serve"),
                Example(
                    "Check a phone's chain",
                    "devicebind-server verify android chain.pem --challenge 6e6f6e6365 --config server.yml"),
            ],
            subcommands: subcommands.map(\.declaration) + [Verify.declaration, Certify.declaration]))

    static func main() {
        program.run(otherwise: "Check the files, the database and their permissions.") { invocation in
            try forbidDumps()
            switch invocation.path.first {
            case Verify.declaration.name: try Verify(invocation).run().exit()
            case Certify.declaration.name: try Certify.run(invocation)
            default: try invocation.dispatch(to: subcommands, with: invocation)
            }
        }
    }
}

extension DatabaseError: Explained {
    package var failure: Failure { Failure(cause: "cannot use the database: \(self)", nextStep: nextStep) }
}

extension Refusal: Explained {
    package var failure: Failure {
        let cause = "refused (\(code.rawValue)): \(self)"
        let nextStep = "Check the device and tpm_roots."
        return Failure(
            qualifiedName: "io.keystored.Command.Refused",
            parameters: JSON(["reason": cause, "nextStep": nextStep, "code": code.rawValue]), cause: cause,
            nextStep: nextStep, status: .refused)
    }
}

extension Option {
    static let database: Option = Option(
        "database", value: "PATH|URL", kind: .file,
        summary:
            "An SQLite file, postgres://… or 'host=… dbname=…' (default: dsn in the configuration, or devicebind.db in the state folder)"
    )
    static let config: Option = Option("config", value: "FILE", kind: .file, summary: "The YAML configuration")
    static let secretsFile: Option = Option(
        "secrets-file", value: "FILE", kind: .file,
        summary: "The server's keys (for serve on SQLite, default: secrets.json beside it)")
    static let dev: Option = Option(
        "dev",
        summary:
            "For development: allow plain HTTP and relaxed attestation; without --config, turn that and first_factor on"
    )
    static let time: Option = Option("at", value: "TIME", summary: "Judge as at this RFC 3339 time instead of now")
    static let scope: Option = Option(
        "scope", value: "ORIGIN", summary: "The server's origin (default: that of serve.public.base_url)")
}

extension Invocation {
    func configuration() throws -> Configuration { try Configuration(file: self[.config], isDevelopment: has(.dev)) }

    /// The configuration, with what the command line overrides.
    func trust() throws -> Trust {
        var trust = try Trust(file: self[Option.config], isDevelopment: has(.dev))
        trust.scope = self[Option.scope]?.withoutSurroundingBlanks ?? trust.scope
        return trust
    }

    func time() throws(UsageError) -> Int {
        try value(.time, expected: "a time such as 2030-01-31T12:00:00Z", Timestamp.parse) ?? Clocks.wall
    }
}

/// Reads what a stranger sent, and no more than it takes to see that it is too large.
func readEvidence(_ path: String?, limit: Int = EvidenceLimits.size) throws -> [UInt8] {
    do {
        return try Descriptor.input(path: path).readToEnd(limit: limit)
    } catch {
        throw error.code == EFBIG ? EvidenceLimits.tooLarge : error
    }
}
