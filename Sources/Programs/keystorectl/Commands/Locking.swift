import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import SecretMemory

struct LockCommand: Subcommand {
    let declaration: Command = Command(
        "lock", summary: "Lock your keystore",
        discussion: ["Keys that are when-unlocked stop working, and waiting prompts and earlier approvals end."],
        options: [.uid], examples: [Example("Lock before you step away", "keystorectl lock")])

    func run(_ context: Context) throws {
        let uid = try context.uid
        try context.connect().lock(uid: uid)
        try context.reportDone("The keystore is locked.")
    }
}

struct UnlockCommand: Subcommand {
    let declaration: Command = Command(
        "unlock", summary: "Unlock your keystore", discussion: ["Asks for your passcode, if you have one."],
        options: [.passcodeFile, .uid], examples: [Example("Unlock after a restart", "keystorectl unlock")])

    func run(_ context: Context) throws {
        let uid = try context.uid
        let keystore = try context.connect()
        let state = try keystore.userState(uid: uid)
        var passcode: SecretBytes?
        if state.hasPasscode || context.invocation.has(.passcodeFile) {
            passcode = try SecretSource(.passcodeFile, in: context.invocation, for: "the passcode")
                .readPasscode("Passcode", given: state)
        }
        try keystore.unlock(passcode: passcode, uid: uid)
        try context.reportDone("The keystore is unlocked.")
    }
}

extension SecretSource {
    /// Nobody is asked to type a passcode that the daemon would not test.
    func readPasscode(_ label: String, given state: UserState) throws -> SecretBytes {
        if case .terminal = self {
            if state.attemptsLeft == 0 { throw KeystoreError.passcodeBlocked }
            if let seconds = state.retrySeconds { throw KeystoreError.throttled(retrySeconds: seconds) }
        }
        return try read(label)
    }
}
