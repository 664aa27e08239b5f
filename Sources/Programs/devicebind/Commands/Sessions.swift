import CommandKit
import DeviceBinding
import KeystoreCommands
import KeystoreJSON

struct SignInCommand: Subcommand {
    private static let identifier: Argument = Argument("IDENTIFIER", summary: "Your e-mail address at the server")
    private static let noPassword: Option = Option(
        "no-password", summary: "You have none, and give an administrator's invitation in its place")

    let declaration: Command = Command(
        "signin", summary: "Sign in by password, or by invitation",
        discussion: ["If you have a key on another device, this one needs an invitation before it can enrol."],
        arguments: [identifier], options: [.passwordFile, .invitationFile, noPassword],
        examples: [
            Example(
                "Sign in for the first time", "devicebind --server https://login.example.org signin ada@example.org"),
            Example("On a further device, type an invitation", "devicebind signin ada@example.org --invitation-file -"),
            Example("Without a password", "devicebind signin ada@example.org --no-password --invitation-file -"),
        ])

    func run(_ context: Context) throws {
        let invocation = context.invocation
        let account = try context.account()
        if invocation.has(Self.noPassword) {
            try invocation.refuse([.passwordFile], "a sign-in by password")
            let code = try SecretSource(.invitationFile, in: invocation, for: "the code").read("Invitation")
            return try context.report(account.signIn(invocation.required(Self.identifier), invitation: code))
        }
        let password = try SecretSource(.passwordFile, in: invocation, for: "the password")
        let invitation =
            invocation.has(.invitationFile) ? try SecretSource(.invitationFile, in: invocation, for: "the code") : nil
        var session = try account.signIn(
            invocation.required(Self.identifier), password: password.read("Password at \(account.server())"))
        if let invitation { session = try account.redeem(invitation: invitation.read("Invitation")) }
        try context.report(session)
    }
}

struct ChangePasswordCommand: Subcommand {
    let declaration: Command = Command(
        "change-password", summary: "Change your password at the server",
        discussion: [
            "It needs a session, at aal2 if you have a key. Your other sessions end. A vault keeps its own password."
        ],
        options: [.passwordFile, .newPasswordFile], examples: [Example("Type both", "devicebind change-password")])

    func run(_ context: Context) throws {
        let account = try context.account()
        let old = try SecretSource(.passwordFile, in: context.invocation, for: "the old password")
        let new = try SecretSource(.newPasswordFile, in: context.invocation, for: "the new password")
        try account.changePassword(old: { try old.read("Old password") }, new: { try new.readNew("New password") })
        try context.report(rows: [["The password is changed, and your other sessions have ended."]])
    }
}

struct LoginCommand: Subcommand {
    let declaration: Command = Command(
        "login", summary: "Sign in with this device's key", options: [.pinFile, .passcodeFile],
        examples: [Example("Sign in with your PIN or finger", "devicebind login")])

    func run(_ context: Context) throws {
        try context.authenticate { try $0.logIn(pin: $1) }
    }
}

struct StepUpCommand: Subcommand {
    let declaration: Command = Command(
        "step-up", summary: "Raise the session to aal2 with this device's key", options: [.pinFile, .passcodeFile],
        examples: [Example("Add the key to a password sign-in", "devicebind step-up")])

    func run(_ context: Context) throws {
        try context.authenticate { try $0.stepUp(pin: $1) }
    }
}

struct WhoAmICommand: Subcommand {
    let declaration: Command = Command(
        "whoami", summary: "Ask the server about the session",
        examples: [Example("Show the whole session", "devicebind whoami --json")])

    func run(_ context: Context) throws {
        try context.report(context.account().session())
    }
}

struct TokenCommand: Subcommand {
    private static let tokenizeAs: Option = Option(
        "tokenize-as", value: "NAME", summary: "Print a short-lived JWT for the backend of this name instead")

    let declaration: Command = Command(
        "token", summary: "Print the session's token",
        discussion: [
            "Whoever has the token has the session, on any machine, and can invite further devices. Keep it out of "
                + "arguments and logs, and give a backend a JWT."
        ],
        options: [tokenizeAs],
        examples: [
            Example(
                "Call an API",
                "devicebind token --tokenize-as api | sed 's/^/Authorization: Bearer /' | curl -H @- https://api.example.org"
            )
        ])

    func run(_ context: Context) throws {
        let account = try context.account()
        if let name = context.invocation[Self.tokenizeAs] {
            let token = try account.token(tokenizedAs: name)
            return try context.reveal(token, in: JSON(["tokenized": SecretText(utf8: token)]))
        }
        let token = try account.token()
        try account.requireRememberedServer()
        try context.reveal(token, in: JSON(["session_token": SecretText(utf8: token)]))
    }
}

struct LogoutCommand: Subcommand {
    let declaration: Command = Command(
        "logout", summary: "End the session", discussion: ["The device stays enrolled."],
        examples: [Example("End the session", "devicebind logout")])

    func run(_ context: Context) throws {
        let account = try context.account()
        let hadSession = try account.endSession()
        if !hadSession { try account.requireRememberedServer() }
        try context.report(
            JSON(["ended": hadSession]), rows: [[hadSession ? "Signed out." : "This account had no session to end."]])
    }
}
