import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystorePOSIX
import SecretMemory

struct PasscodeCommand: Subcommand {
    let declaration: Command = Command(
        "passcode", summary: "Set, change or recover your passcode",
        discussion: [
            "With a passcode, keys that need you unlocked are encrypted under it. It has at least 6 bytes.",
            "A new recovery code is shown once. It is the only way on after a forgotten passcode or a dead machine.",
        ],
        options: [.newPasscodeFile, .loginPassword, .requireTPMGuard, .codeOutput, .uid],
        examples: [
            Example("Choose a first passcode", "keystorectl passcode set"),
            Example("Use your login password, so that logging in unlocks", "keystorectl passcode set --login-password"),
        ],
        subcommands: [
            Command(
                "set", summary: "Choose a first passcode, and get a recovery code", options: [.passcodeFile],
                examples: [Example("Keep the code in a file", "keystorectl passcode set -o /media/usb/recovery-code")]),
            Command(
                "change", summary: "Replace the passcode that you know", options: [.passcodeFile, .newRecoveryCode],
                examples: [Example("Renew the recovery code", "keystorectl passcode change --new-recovery-code")]),
            Command(
                "recover", summary: "Replace a forgotten or blocked passcode, and get a new recovery code",
                options: [.recoveryCodeFile],
                examples: [Example("Type the recovery code", "keystorectl passcode recover")]),
        ])

    func run(_ context: Context) throws { try run(context.invocation.path.last, context) }

    func run(_ action: String?, _ context: Context, isCodeTypedBack: Bool = false) throws {
        let invocation = context.invocation
        let uid = try context.uid
        try invocation.checkStandardInput(secrets: [.passcodeFile, .newPasscodeFile, .recoveryCodeFile])
        let expectsCode = action != "change" || invocation.has(.newRecoveryCode)
        guard expectsCode || !invocation.has(.codeOutput) else {
            throw UsageError(
                "there will be no recovery code to write", nextStep: "Add --new-recovery-code, or drop -o.")
        }
        let output = try expectsCode ? CodeOutput(context, isTypedBack: isCodeTypedBack) : nil
        let keystore = try context.connect()
        let state = try keystore.userState(uid: uid)
        let (passcode, proof) =
            try action == "set"
            ? (firstPasscode(invocation, state), nil) : replacement(invocation, state, isRecovery: action == "recover")
        let hadKit = uid == nil && (try? keystore.recoveryState())?.head != nil
        try output?.checkWritable()
        let code = try keystore.setPasscode(
            passcode, proof: proof, newRecoveryCode: invocation.has(.newRecoveryCode),
            requireTPMGuard: invocation.has(.requireTPMGuard), isLoginPassword: invocation.has(.loginPassword), uid: uid
        )
        if let code {
            try (output ?? CodeOutput(context)).deliver(code, after: "the new passcode is in force", hadKit: hadKit)
        } else {
            try context.reportDone("The passcode is changed. The recovery code stays the same.")
        }
        if state.followsLogin != nil, !invocation.has(.loginPassword) {
            Keystorectl.program.tell(
                "logging in no longer unlocks the keystore; "
                    + "'keystorectl passcode change --login-password' restores that"
            )
        }
        if (try? keystore.userState(uid: uid))?.attemptsEnforcedBy == .daemon {
            Keystorectl.program.warnOfDaemonGuard(for: "passcodes")
        }
    }

    /// There is only one passcode in play, so either option may name its file.
    private func firstPasscode(_ invocation: Invocation, _ state: UserState) throws -> SecretBytes {
        guard !invocation.has(.passcodeFile) || !invocation.has(.newPasscodeFile) else {
            throw UsageError("a first passcode takes one file", nextStep: "To replace one, use 'passcode change'.")
        }
        guard !state.hasPasscode else {
            throw Failure(
                cause: "there is a passcode already",
                nextStep: "Use 'keystorectl passcode change', or 'keystorectl passcode recover' if it is forgotten.")
        }
        let option: Option = invocation.has(.passcodeFile) ? .passcodeFile : .newPasscodeFile
        return try SecretSource(option, in: invocation, for: "the new passcode").readNew("New passcode")
    }

    private func replacement(
        _ invocation: Invocation, _ state: UserState, isRecovery: Bool
    ) throws -> (SecretBytes, PasscodeProof?) {
        guard state.hasPasscode else { throw KeystoreError.passcodeNotSet }
        let old =
            try isRecovery
            ? SecretSource(.recoveryCodeFile, in: invocation, for: "the recovery code")
            : SecretSource(.passcodeFile, in: invocation, for: "the current passcode")
        let new = try SecretSource(.newPasscodeFile, in: invocation, for: "the new passcode")
        let proof: PasscodeProof =
            try isRecovery
            ? .recoveryCode(old.read("Recovery code")) : .passcode(old.readPasscode("Current passcode", given: state))
        return (try new.readNew("New passcode"), proof)
    }
}

extension Option {
    static let newPasscodeFile: Option = Option(
        "new-passcode-file", value: "FILE", kind: .file, summary: "Read the new passcode from this file")
    static let loginPassword: Option = Option(
        "login-password", summary: "The new passcode is your login password: let PAM unlock with it")
    fileprivate static let newRecoveryCode: Option = Option(
        "new-recovery-code", summary: "Replace the recovery code too")
}
