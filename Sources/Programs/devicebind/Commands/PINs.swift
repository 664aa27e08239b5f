import CommandKit
import DeviceBinding
import KeystoreCommands

struct ChangePINCommand: Subcommand {
    private static let offline: Option = Option(
        "offline", summary: "Do not prove the old PIN; a mistyped one then destroys the secret")

    let declaration: Command = Command(
        "change-pin", summary: "Change the PIN",
        discussion: [
            "Only the server can check the old PIN, so this logs in with it first.",
            "If the old PIN has leaked, use 'rotate', which also replaces the secret behind it.",
        ],
        options: [offline, .pinFile, .newPINFile], examples: [Example("Change the PIN", "devicebind change-pin")])

    func run(_ context: Context) throws {
        let invocation = context.invocation
        let account = try context.account()
        let old = try SecretSource(.pinFile, in: invocation, for: "the old PIN")
        let new = try SecretSource(.newPINFile, in: invocation, for: "the new PIN")
        let isOffline = invocation.has(Self.offline)
        if isOffline { try account.requireRememberedServer() }
        let key = try account.changePIN(
            offline: isOffline,
            old: {
                guard isOffline else { return try old.read("Old PIN") }
                invocation.tell(
                    "warning: the old PIN is not checked. If it is wrong, no PIN will work until you sign in and rotate."
                )
                return try old.readNew("Old PIN")
            }, new: { try context.newPIN(from: new) })
        context.warnIfInSoftware(key)
        try context.report(key, rows: [["The PIN is changed."]])
    }
}

struct RotateCommand: Subcommand {
    let declaration: Command = Command(
        "rotate", summary: "Replace a forgotten, locked or leaked PIN",
        discussion: ["Run 'signin' first. The key stays, and gets a new secret from the server."],
        options: [.newPINFile, .pinFile], examples: [Example("Set a new PIN after a lockout", "devicebind rotate")])

    func run(_ context: Context) throws {
        let key = try context.account().rotate { try context.onlyNewPIN(usually: .newPINFile) }
        context.warnIfInSoftware(key)
        try context.report(key, rows: [["The key has a new secret and a new PIN."]])
    }
}
