internal import CKeystoreShim
import Glibc
import KeystorePOSIX

extension Program {
    /// Reads this process's command line. For `--help` and `--version` it prints the answer and exits.
    func readCommandLine() throws(UsageError) -> Invocation {
        reserveStandardDescriptors()
        switch try parse(commandLineWords()) {
        case .run(let invocation):
            return invocation
        case .show(let text):
            do {
                try Descriptor.standardOutput.write(text)
            } catch {
                exit(.failed, error.description)
            }
            ExitStatus.done.exit()
        }
    }

    /// The same, for a program that reports a wrong command line in no form but text.
    package func readCommandLineOrExit() -> Invocation {
        do {
            return try readCommandLine()
        } catch {
            exit(.usage, error.cause, nextStep: error.nextStep)
        }
    }

    /// Prints the cause and the next step on standard error, a line each, and ends the process.
    package func exit(_ status: ExitStatus, _ cause: String, nextStep: String? = nil) -> Never {
        tell(cause)
        if let nextStep { try? Descriptor.standardError.write(nextStep.printable + "\n") }
        status.exit()
    }

    /// Prints one line on standard error.
    package func tell(_ message: String) {
        Self.tell(message, as: name)
    }

    /// If this fails there is nowhere left to say so.
    static func tell(_ message: String, as name: String) {
        try? Descriptor.standardError.write("\(name): \(message.printable)\n")
    }

    /// `CommandLine.arguments` repairs what is not UTF-8, which would make different names and contexts equal.
    func commandLineWords() throws(UsageError) -> [String] {
        var words: [String] = []
        for (index, argument) in processArguments.enumerated().dropFirst() {
            guard let word = String(validatingCString: argument) else {
                throw UsageError(
                    "argument \(index) is not UTF-8", nextStep: "Convert it. If it names a file, rename or redirect it."
                )
            }
            words.append(word)
        }
        return words
    }

    /// If a standard descriptor is closed, the next socket or file would take its number and receive its output. The
    /// stand-in is opened the wrong way round, so that using it still fails.
    func reserveStandardDescriptors() {
        for number in [STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO] where fcntl(number, F_GETFD) == -1 {
            guard open("/dev/null", number == STDIN_FILENO ? O_WRONLY : O_RDONLY) == number else {
                ExitStatus.failed.exit()
            }
        }
    }
}

extension Option {
    /// Whether this flag was typed, for a command line that cannot be parsed and may still say how it wants its error.
    var isOnCommandLine: Bool { processArguments.map { String(cString: $0) }.prefix { $0 != "--" }.contains(spelling) }
}

/// Swift's `CommandLine` finds the arguments by way of `environ`, so it has none once a preloaded library has moved that.
private var processArguments: [UnsafeMutablePointer<CChar>] {
    Array(sequence(first: shim_arguments()) { $0 + 1 }.prefix { $0.pointee != nil }.compactMap(\.pointee))
}
