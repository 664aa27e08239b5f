import Glibc
import KeystoreJSON
import KeystorePOSIX

/// A word after the program's name: its declaration and its work.
package protocol Subcommand<Context>: Sendable {
    /// What the commands of one program work with.
    associatedtype Context

    var declaration: Command { get }

    func run(_ context: Context) throws
}

extension Invocation {
    /// Runs the subcommand that the first command word names.
    package func dispatch<Context>(
        to subcommands: [any Subcommand<Context>], with context: Context
    ) throws {
        try subcommands.first { $0.declaration.name == path.first }?.run(context)
    }
}

extension Option {
    package static let json: Option = Option("json", summary: "Print results and errors as JSON")
}

extension Program {
    /// If the first argument is `word`, the command line is in another program's syntax: runs `body` with it, and exits.
    package func standIn(after word: String, otherwise nextStep: String, _ body: ([String], Invocation) throws -> Void)
    {
        guard let words = try? commandLineWords(), words.first == word else { return }
        reserveStandardDescriptors()
        do {
            try body(words, Invocation(programName: name, path: [], options: [:], arguments: [:]))
            ExitStatus.done.exit()
        } catch {
            let failure = Failure(error, otherwise: nextStep)
            exit(failure.status, failure.cause, nextStep: failure.nextStep)
        }
    }

    /// A tool's whole life: reads the command line, runs `body`, and ends the process if either fails, with the error
    /// as text or, after `--json`, as JSON. `nextStep` serves an error that does not explain itself.
    package func run(otherwise nextStep: String = "Try again.", _ body: (Invocation) throws -> Void) {
        // A closed pipe ends the command silently, whatever the parent had set. A file size limit is reported.
        signal(SIGPIPE, SIG_DFL)
        signal(SIGXFSZ, SIG_IGN)
        var wantsJSON = Option.json.isOnCommandLine
        do {
            let invocation = try readCommandLine()
            wantsJSON = invocation.has(.json)
            try invocation.checkOutputsSpareInputs()
            try body(invocation)
        } catch {
            let failure = Failure(error, otherwise: nextStep)
            guard wantsJSON else { exit(failure.status, failure.cause, nextStep: failure.nextStep) }
            try? Descriptor.standardError.write(failure.json.line)
            failure.status.exit()
        }
    }
}
