import Attestation
import CommandKit
import Glibc
import JSON
import KeystoreAPI
import POSIX
import RelyingParty

@main
enum DevicebindServer {
    static let program: Program = Program(
        version: Release.version, manualSection: 8,
        root: Command(
            "devicebind-server", summary: "Judge evidence that a key is in a TPM or a phone's secure hardware",
            discussion: ["Exit status: 0 done or accepted, 1 failed, 2 usage, 3 refused."],
            options: [.json, .config, .secretsFile, .dev, .time],
            examples: [
                Example("Check a phone's chain", "devicebind-server verify android chain.pem --challenge 6e6f6e6365")
            ],
            subcommands: [Verify.declaration, Certify.declaration]))

    static func main() {
        do {
            let invocation: Invocation = try program.readCommandLine()
            try forbidDumps()
            try (invocation.path.first == Verify.declaration.name ? Verify(invocation).run() : Certify.run(invocation))
                .exit()
        } catch {
            let (name, status, cause, nextStep): (String, ExitStatus, String, String) =
                switch error {
                case let error as UsageError: ("Usage", .usage, error.cause, error.nextStep)
                case let error as SetupError: ("InvalidSetup", .failed, error.cause, error.nextStep)
                case let refusal as Refusal:
                    (
                        "Refused", .refused, "refused (\(refusal.code.rawValue)): \(refusal)",
                        "Check the device and tpm_roots."
                    )
                default: ("Failed", .failed, "\(error)", "Check the file and its permissions.")
                }
            guard Option.json.isOnCommandLine else { program.exit(status, cause, nextStep: nextStep) }
            let parameters: JSON = JSON([
                "reason": cause, "nextStep": nextStep, "code": (error as? Refusal)?.code.rawValue,
            ])
            try? Descriptor.standardError.write(
                JSON(["error": "io.keystored.Command.\(name)", "parameters": parameters]).line)
            status.exit()
        }
    }
}

extension Option {
    static let json: Option = Option("json", summary: "Print results and errors as JSON")
    static let config: Option = Option("config", value: "FILE", kind: .file, summary: "The YAML configuration")
    static let secretsFile: Option = Option(
        "secrets-file", value: "FILE", kind: .file, summary: "The server's keys, for TPM evidence")
    static let dev: Option = Option(
        "dev", summary: "For development: allow relaxed attestation, which without --config is then on")
    static let time: Option = Option("at", value: "TIME", summary: "Judge as at this RFC 3339 time instead of now")
    static let scope: Option = Option(
        "scope", value: "ORIGIN", summary: "The server's origin (default: that of serve.public.base_url)")
}

extension Invocation {
    /// The configuration, with what the command line overrides.
    func trust() throws -> Trust {
        var trust: Trust = try Trust(file: self[Option.config], isDevelopment: has(.dev))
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
