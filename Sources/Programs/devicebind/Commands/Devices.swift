import CommandKit
import DeviceBinding
import KeystoreJSON
import KeystoreText

struct InviteCommand: Subcommand {
    let declaration: Command = Command(
        "invite", summary: "Print a one-time code with which a further device enrols",
        discussion: ["It needs a session at aal2. On the other device, give the code to 'signin --invitation-file'."],
        examples: [Example("Make a code", "devicebind invite")])

    func run(_ context: Context) throws {
        let invitation = try context.account().invite()
        try context.reveal(invitation.code, in: invitation.json)
        guard !context.wantsJSON, let end = invitation.expiresAt else { return }
        context.invocation.tell(
            "give it, with your password, to 'devicebind signin --invitation-file' before \(Timestamp.format(end))")
    }
}

struct DevicesCommand: Subcommand {
    let declaration: Command = Command(
        "devices", summary: "List your keys on all devices", examples: [Example("List them", "devicebind devices")])

    func run(_ context: Context) throws {
        let devices = try context.account().devices()
        let rows = devices.map { device in
            [
                device.id, device.verification?.rawValue ?? "-", device.state ?? "-",
                device.createdAt.map(Timestamp.format) ?? "-", device.isThisDevice ? "yes" : "no", device.name,
            ]
        }
        try context.report(
            JSON(["devices": devices]),
            rows: rows.isEmpty
                ? [["No device is enrolled. Run 'devicebind enroll'."]]
                : [["KEY_ID", "VERIFICATION", "STATE", "ENROLLED", "HERE", "NAME"]] + rows)
    }
}

struct RemoveCommand: Subcommand {
    private static let keyID: Argument = Argument("KEY_ID", summary: "The key's id, as 'devices' shows it")

    let declaration: Command = Command(
        "remove", summary: "Remove a key from the server",
        discussion: ["It needs a session at aal2, and ends the sessions that the key opened."],
        arguments: [keyID], options: [.legacyFields, .yes],
        examples: [Example("Remove a lost device", "devicebind remove \"$key_id\"")])

    func run(_ context: Context) throws {
        try context.invocation.confirmOnTerminal(
            "This removes the key \(context.invocation.required(Self.keyID)), and its device must enrol again.",
            byTyping: "remove")
        try context.account().remove(
            context.invocation.required(Self.keyID), usesLegacyFields: context.invocation.has(.legacyFields))
        try context.report(rows: [["The key is removed."]])
    }
}

struct ForgetCommand: Subcommand {
    let declaration: Command = Command(
        "forget", summary: "Delete the account from this device, without telling the server",
        discussion: [
            "This is for a server or an identity that is gone. Otherwise use 'remove' first: while the server lists "
                + "the key, enrolling again takes an invitation."
        ],
        options: [.yes], examples: [Example("Give up an old account", "devicebind --account old forget")])

    func run(_ context: Context) throws {
        let account = try context.account()
        try account.requireRememberedServer()
        try context.invocation.confirm(
            "This deletes the key and the session of '\(account.name)' at \(account.server()).", byTyping: "forget")
        try account.forget()
        try context.report(rows: [["The account '\(account.name)' is gone from this device."]])
    }
}
