import CommandKit
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import RelyingParty
import SecretMemory

struct Identities: Subcommand {
    private static let email: Argument = Argument("EMAIL", summary: "What the user signs in as")
    private static let who: Argument = Argument("IDENTITY", summary: "Its e-mail address or its id")
    private static let noPassword: Option = Option(
        "no-password", summary: "Give it none, so that it starts with an invitation. The server needs first_factor")
    private static let expiresIn: Option = Option(
        "expires-in", value: "TIME", summary: "How long the code works, up to 7d (default: 10m)")

    let declaration: Command = Command(
        "identity", summary: "Manage who can sign in", options: [.database],
        examples: [Example("Add a user", "devicebind-server identity add user@example.org")],
        subcommands: [
            Command(
                "add", summary: "Add an identity, and print its id", arguments: [email],
                options: [.passwordFile, noPassword],
                examples: [
                    Example("Type the password", "devicebind-server identity add user@example.org"),
                    Example("Do without one", "devicebind-server identity add user@example.org --no-password"),
                ]),
            Command(
                "list", summary: "List the identities",
                examples: [Example("For a script", "devicebind-server identity list --json")]),
            Command(
                "invite", summary: "Print a one-time code with which a device enrols", arguments: [who],
                options: [expiresIn],
                examples: [
                    Example(
                        "After a lost laptop", "devicebind-server identity invite user@example.org --expires-in 72h")
                ]),
            Command(
                "set-password", summary: "Set an identity's password, and end its sessions", arguments: [who],
                options: [.passwordFile],
                examples: [Example("When it is forgotten", "devicebind-server identity set-password user@example.org")]),
            Command(
                "suspend", summary: "End an identity's sessions and invitations, and refuse its logins",
                arguments: [who],
                examples: [Example("During a leave", "devicebind-server identity suspend user@example.org")]),
            Command(
                "resume", summary: "Let a suspended identity sign in again", arguments: [who],
                examples: [Example("After a leave", "devicebind-server identity resume user@example.org")]),
            Command(
                "delete", summary: "Delete an identity, with its keys and sessions", arguments: [who], options: [.yes],
                examples: [Example("When someone leaves", "devicebind-server identity delete user@example.org")]),
        ])

    func run(_ invocation: Invocation) throws {
        try invocation.refuse(
            [.passwordFile], unless: !invocation.has(Self.noPassword), "an identity that has a password")
        try Administration.perform(invocation) { admin in
            let directory = Directory(admin.store, admin.configuration)
            switch invocation.path.last {
            case "add": try add(to: directory, admin)
            case "list":
                try admin.list(directory.forEachPage, heading: ["ID", "EMAIL", "CREATED", "STATE"]) {
                    [$0.id.text, $0.identifier, Timestamp.format($0.created), $0.state.rawValue]
                }
            default: try change(directory.find(invocation.required(Self.who)), in: directory, admin)
            }
        }
    }

    private func add(to directory: Directory, _ admin: Administration) throws {
        let invocation = admin.invocation
        let password = invocation.has(Self.noPassword) ? nil : try newPassword(invocation)
        let identity = try directory.add(email: invocation.required(Self.email), password: password)
        try Descriptor.standardOutput.write(invocation.has(.json) ? identity.summary.line : identity.id.text + "\n")
        admin.tellWhereAdded()
        if password == nil, !admin.configuration.allowsFirstFactor {
            admin.tell("It can sign in only at a server that has first_factor.")
        }
    }

    private func change(_ identity: Identity, in directory: Directory, _ admin: Administration) throws {
        let invocation = admin.invocation
        switch invocation.path.last {
        case "invite":
            let invitation = try directory.invite(
                identity.id, lasting: invocation[Self.expiresIn]?.withoutSurroundingBlanks)
            let text = invocation.has(.json) ? invitation.json.serialized() : invitation.code
            try Descriptor.standardOutput.write(SecretBytes(joining: text, [0x0A] as [UInt8]))
            let condition = identity.state == .active ? "" : ", if the identity is resumed by then"
            admin.tell("It works once, until \(Timestamp.format(invitation.expires))\(condition).")
        case "set-password":
            try directory.setPassword(of: identity.id, to: newPassword(invocation))
            admin.tell("The password of \(identity.identifier) is set, and its sessions have ended.")
            if !admin.configuration.allowsPasswords { admin.tell("It works only once passwords are enabled.") }
        case "suspend":
            try directory.setState(of: identity.id, to: .inactive)
            admin.tell("\(identity.identifier) is suspended, and its sessions and invitations have ended.")
        case "resume":
            try directory.setState(of: identity.id, to: .active)
            admin.tell("\(identity.identifier) can sign in.")
        default:
            try invocation.confirm("This deletes \(identity.identifier), and revokes its devices.", byTyping: "delete")
            try directory.delete(identity.id)
        }
    }

    private func newPassword(_ invocation: Invocation) throws -> SecretBytes {
        try SecretSource(.passwordFile, in: invocation, for: "a password").readNew("Password")
    }
}
