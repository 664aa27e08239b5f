import CommandKit
import Glibc
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import SecretMemory

/// Where a new recovery code goes. The daemon gives it once, so this is opened before it is asked for.
struct CodeOutput {
    private static let tries: Int = 3

    private let output: Output
    private let asJSON: Bool
    /// The file of `-o`, if it holds an earlier code.
    private var earlier: String?
    /// On which the user is to type the code back.
    private let terminal: Terminal?

    /// Standard output, or the file of `-o`. With `isTypedBack`, a code that goes to no file must be typed back.
    init(_ context: Context, isTypedBack: Bool = false) throws {
        output = try Output(path: context.invocation[.codeOutput], isSecret: true)
        asJSON = context.wantsJSON
        terminal = isTypedBack && !context.invocation.has(.codeOutput) ? Terminal() : nil
        earlier = context.invocation[.codeOutput].flatMap { $0 == "-" ? nil : try? Files.resolve($0) }.flatMap {
            Self.holdsCode($0) ? $0 : nil
        }
        try checkWritable()
    }

    private init(on terminal: Terminal) throws {
        output = try Output(path: "/dev/tty")
        asJSON = false
        self.terminal = terminal
    }

    /// Has someone at a terminal make a code, if they have none for what they have just made. Without a terminal, `orWarn`
    /// says that they have none. What fails here does not undo the record, and so only warns.
    static func ensureCode(forRecordOf owner: String? = nil, orWarn: Bool, _ context: Context) {
        let own = "uid:\(geteuid())"
        let terminal = context.terminal
        guard terminal != nil || (orWarn && !context.wantsJSON),
            owner.map({ $0 == own || $0.hasPrefix(own + "/") || $0.hasPrefix("unit:") }) ?? true,
            let keystore = try? context.connect(), let state = try? keystore.recoveryState(), state.head == nil
        else { return }
        guard let terminal else {
            return context.invocation.tell(
                "warning: nothing is recoverable until you have a code from 'keystorectl recovery new-code'")
        }
        do {
            try terminal.show(["Nothing comes back on another machine without a recovery code, so here is yours."])
            try CodeOutput(on: terminal).renew(in: keystore, context.invocation)
        } catch {
            context.invocation.tell("warning: \(Failure(error, otherwise: Failure.seeDoctor).line)")
        }
    }

    /// Typing takes long enough for the reader of a pipe to leave.
    func checkWritable() throws(SystemError) { try output.checkWritable() }

    /// Makes a new code, with the passcode if there is one.
    func renew(in keystore: Keystore, _ invocation: Invocation) throws {
        let state = try keystore.userState()
        guard state.hasPasscode || !invocation.has(.passcodeFile) else { throw KeystoreError.passcodeNotSet }
        let passcode =
            try state.hasPasscode
            ? SecretSource(.passcodeFile, in: invocation, for: "your passcode").readPasscode("Passcode", given: state)
            : nil
        let hadKit = try keystore.recoveryState().head != nil
        try checkWritable()
        try deliver(keystore.newRecoveryCode(passcode: passcode), after: "the new code is in force", hadKit: hadKit)
    }

    /// If the code cannot be written it goes to the terminal, where there is one. `hadKit` says that it replaces one that
    /// opens kits.
    func deliver(_ code: SecretBytes, after change: String, hadKit: Bool) throws {
        signal(SIGPIPE, SIG_IGN)
        let text = asJSON ? JSON(["recoveryCode": SecretText(utf8: code)]).serialized() : code
        let line = SecretBytes(joining: text, [UInt8(ascii: "\n")])
        do {
            try output.descriptor.write(line)
            try earlier.map(keep)
            try output.finish()
        } catch {
            let isShown = (try? Descriptor(opening: "/dev/tty", flags: O_WRONLY).write(line)) != nil
            throw Failure(
                "FileError", cause: "\(change), but the recovery code was not saved: \(error)",
                nextStep: isShown ? "Write down the code that the terminal shows." : Self.getAnother)
        }
        guard !asJSON else { return }
        Keystorectl.program.tell("\(change), and the recovery code went to \(output.descriptor.name)")
        Keystorectl.program.tell("keep that code away from this machine: it is shown only once, and replaces any other")
        if hadKit {
            Keystorectl.program.tell("keep the old code for as long as older kits and backups, which only it opens")
            Keystorectl.program.tell("'keystorectl recovery export' writes a kit for the new one")
        }
        if let terminal { try Self.haveTypedBack(code, on: terminal) }
    }

    private static let getAnother: String = "Get another with 'keystorectl recovery new-code'."

    /// As text or as JSON, whose member's name reads as 12 more symbols.
    private static func holdsCode(_ path: String) -> Bool {
        guard (try? Files.status(of: path))?.kind == .regular,
            let text = try? SecretBytes(readingToEndOf: Descriptor(opening: path), limit: 256)
        else { return false }
        return [32, 44].contains(WrittenCode(reading: text).symbols.count)
    }

    /// It may be the only way into an earlier machine's kit.
    private func keep(_ path: String) throws(SystemError) {
        var name = path + ".old"
        while try Files.status(of: name) != nil { name += "+" }
        try Files.move(path, to: name)
        if !asJSON { Keystorectl.program.tell("the code that was in \(path) is kept in \(name)") }
    }

    private static func haveTypedBack(_ code: SecretBytes, on terminal: Terminal) throws {
        for _ in 0..<tries {
            guard case .given(let typed) = try terminal.readSecret("Write it down, and type the recovery code back: ")
            else { break }
            if WrittenCode(reading: typed).symbols == WrittenCode(reading: code).symbols { return }
            try terminal.show(["That is not the code. Check what you wrote."])
        }
        throw Failure(
            "NotConfirmed", cause: "the recovery code is in force, but was not typed back",
            nextStep: "Write it down now, if you can still see it. Otherwise: \(getAnother)")
    }
}

extension Option {
    static let codeOutput: Option = Option(
        "output", short: "o", value: "FILE", kind: .output(inPlace: false),
        summary: "Write the new recovery code to this file")
    static let recoveryCodeFile: Option = .secretFile("recovery-code-file", "the recovery code")
}
