internal import CKeystoreShim
import Glibc
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// Where a passcode, a PIN or a recovery code comes from: the file that an option names, or else the terminal.
///
/// Making a source reads the file and asks nothing, so a command can find out that it lacks one secret before it has
/// the user type another.
package enum SecretSource {
    case file(SecretBytes)
    case terminal(Terminal)

    /// Why there is no secret to try.
    struct Unusable: Error, Equatable {
        let cause: String
        let nextStep: String
    }

    /// Far more than any secret has. The daemon knows the exact bounds.
    private static let fileLimit: Int = 4096

    /// `name` is what messages call the secret, such as "the PIN".
    package init(_ option: Option, in invocation: Invocation, for name: String) throws {
        guard let source = try SecretSource(ifAny: option, in: invocation) else {
            throw UsageError(
                "this needs \(name), and there is no terminal to ask on", nextStep: "Add \(option.spelling) FILE.")
        }
        self = source
    }

    /// Nil if there is neither a file nor a terminal.
    package init?(ifAny option: Option, in invocation: Invocation) throws {
        let input: Descriptor? = try invocation[option].map { try .input(path: $0) }
        // Read as a file, a terminal would echo the secret.
        if let input, !input.isTerminal {
            try forbidDumps()
            let secret = try Self.secret(in: input)
            if Self.hasOuterBlank(secret), !invocation.has(.json) {
                invocation.tell(
                    "warning: \(input.name) starts or ends with a blank, which counts in a passcode, PIN or password"
                )
            }
            self = .file(secret)
        } else {
            guard let terminal = Terminal() else { return nil }
            self = .terminal(terminal)
        }
    }

    /// `label` is shown before the cursor, such as "Passcode".
    package func read(_ label: String) throws -> SecretBytes {
        switch self {
        case .file(let secret): return secret
        case .terminal(let terminal):
            guard case .given(let secret) = try terminal.readSecret("\(label): ") else {
                throw Unusable(cause: "nothing was typed, so nothing was done", nextStep: "Run the command again.")
            }
            return secret
        }
    }

    /// Reads a secret that is being chosen. On a terminal it is typed twice.
    package func readNew(_ label: String) throws -> SecretBytes { try readNew(label) { $0 } }

    /// The same, where `accept` may refuse the secret before it is typed again.
    package func readNew<Value>(_ label: String, _ accept: (SecretBytes) throws -> Value) throws -> Value {
        let secret = try read(label)
        let value = try accept(secret)
        guard try read("\(label), again") == secret else {
            throw Unusable(cause: "the two entries differ, so nothing was changed", nextStep: "Run the command again.")
        }
        return value
    }

    /// What nobody could type is refused: as a guess it would waste an attempt, and as a new secret lock its user out.
    static func secret(in input: Descriptor) throws -> SecretBytes {
        func unusable(_ fault: String) -> Unusable {
            Unusable(cause: "\(input.name) \(fault)", nextStep: "Put the secret alone on one line, saved as UTF-8.")
        }
        let secret: SecretBytes
        do {
            secret = try SecretBytes(readingToEndOf: input, limit: fileLimit).text(of: input.name).withoutTrailingLines
        } catch is EncodingError {
            throw unusable("is UTF-16 or binary")
        } catch let error as SystemError where error.code == EFBIG {
            throw unusable("is too long to be a secret: the limit is \(fileLimit >> 10) KiB")
        }
        guard !secret.isEmpty else { throw unusable("is empty") }
        guard !secret.withBytes({ $0.contains(0) }) else { throw unusable("is UTF-16 or binary") }
        guard !secret.withBytes({ $0.contains(0x0A) || $0.contains(0x0D) }) else {
            throw unusable("has more than one line")
        }
        return secret
    }

    /// A space, a tab or a no-break space, none of which an editor shows.
    private static func hasOuterBlank(_ secret: SecretBytes) -> Bool {
        secret.withBytes { bytes in
            [" ", "\t", "\u{A0}"].contains { (blank: String) in
                bytes.starts(with: blank.utf8) || bytes.suffix(blank.utf8.count).elementsEqual(blank.utf8)
            }
        }
    }
}

extension Option {
    package static let passwordFile: Option = Option(
        "password-file", value: "FILE", kind: .file, summary: "Read the password from this file; - is standard input")
}

extension Invocation {
    /// Standard input serves one purpose. `data` are the paths from which the command reads anything but secrets.
    package func checkStandardInput(secrets options: [Option], data: [String] = []) throws(UsageError) {
        let names = ["-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"]
        let readers =
            options.filter { self[$0].map(names.contains) ?? false }.map(\.spelling)
            + data.filter(names.contains).map { _ in "the data" }
        guard readers.count > 1 else { return }
        throw UsageError(
            "\(readers[0]) and \(readers[1]) cannot both come from standard input", nextStep: "Put one in a file.")
    }
}

/// Keeps this process's memory from core files and from its user's other processes.
package func forbidDumps() throws(SystemError) {
    try systemCall("forbid dumps of its memory") { shim_forbid_dumps() }
}
