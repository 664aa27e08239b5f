import CommandKit
import DeviceBinding
import KeystoreCommands
import KeystoreJSON

struct SignInCommand: Subcommand {
    private static let identifier: Argument = Argument("IDENTIFIER", summary: "Your e-mail address at the server")

    let declaration: Command = Command(
        "signin", summary: "Sign in by password",
        discussion: ["If you have a key on another device, this one needs an invitation before it can enrol."],
        arguments: [identifier], options: [.passwordFile, .invitationFile],
        examples: [
            Example(
                "Sign in for the first time", "devicebind --server https://login.example.org signin ada@example.org"),
            Example("On a further device, type an invitation", "devicebind signin ada@example.org --invitation-file -"),
        ])

    func run(_ context: Context) throws {
        let invocation = context.invocation
        let account = try context.account()
        let password = try SecretSource(.passwordFile, in: invocation, for: "the password")
        let invitation =
            invocation.has(.invitationFile) ? try SecretSource(.invitationFile, in: invocation, for: "the code") : nil
        var session = try account.signIn(
            invocation.required(Self.identifier), password: password.read("Password at \(account.server())"))
        if let invitation { session = try account.redeem(invitation: invitation.read("Invitation")) }
        try context.report(session)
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
    let declaration: Command = Command(
        "token", summary: "Print the session's token",
        discussion: ["Whoever has the token has the session, on any machine. Keep it out of arguments and logs."],
        examples: [
            Example(
                "Call an API", "devicebind token | sed 's/^/X-Session-Token: /' | curl -H @- https://api.example.org")
        ])

    func run(_ context: Context) throws {
        let account = try context.account()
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
