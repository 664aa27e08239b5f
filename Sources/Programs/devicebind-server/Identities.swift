import CommandKit
import Glibc
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import RelyingParty
import SecretMemory

/// Works on the database itself, whether or not a server runs.
struct Identities: Subcommand {
    private static let systemConfiguration: String = "/etc/devicebind-server/config.yml"
    private static let email: Argument = Argument("EMAIL", summary: "What the user signs in as")
    private static let who: Argument = Argument("IDENTITY", summary: "Its e-mail address or its id")

    let declaration: Command = Command(
        "identity", summary: "Manage who can sign in", options: [.database],
        examples: [Example("Add a user", "devicebind-server identity add user@example.org")],
        subcommands: [
            Command(
                "add", summary: "Add an identity with a password, and print its id", arguments: [email],
                options: [.passwordFile],
                examples: [Example("Type the password", "devicebind-server identity add user@example.org")]),
            Command(
                "list", summary: "List the identities",
                examples: [Example("For a script", "devicebind-server identity list --json")]),
            Command(
                "invite", summary: "Print a one-time code with which a further device enrols", arguments: [who],
                examples: [Example("After a lost laptop", "devicebind-server identity invite user@example.org")]),
            Command(
                "delete", summary: "Delete an identity, with its keys and sessions", arguments: [who], options: [.yes],
                examples: [Example("When someone leaves", "devicebind-server identity delete user@example.org")]),
        ])

    func run(_ invocation: Invocation) throws {
        let configuration = try Self.configuration(for: invocation)
        let address = try DatabaseAddress(invocation[.database], configuration)
        // An empty database, made on the spot, would pass for the server's.
        if invocation.path.last != "add", case .sqlite(let path) = address, try Files.status(of: path) == nil {
            throw Failure(
                "NotFound", cause: "there is no database at \(path)",
                nextStep: "Give the server's own --database or --config.", status: .notFound)
        }
        let store = try Store(address)
        defer { store.close() }
        if let file = invocation[.secretsFile] { try ServerSecrets.check(file: file, against: store) }
        let directory = Directory(store, configuration)
        let output: Descriptor = .standardOutput
        switch invocation.path.last {
        case "add":
            let password = try SecretSource(.passwordFile, in: invocation, for: "a password").readNew(
                "Password")
            let identity = try directory.add(email: invocation.required(Self.email), password: password)
            try output.write(invocation.has(.json) ? identity.summary.line : identity.id.text + "\n")
            // Without sudo the usual place is the user's own, which the service never reads.
            if !invocation.has(.json), !invocation.has(.database), case .sqlite(let path) = address {
                invocation.tell("Added to \(path).")
            }
        case "invite":
            let invitation = try directory.invite(directory.find(invocation.required(Self.who)).id)
            let text = invocation.has(.json) ? invitation.json.serialized() : invitation.code
            try output.write(SecretBytes(joining: text, [0x0A] as [UInt8]))
            if !invocation.has(.json) {
                invocation.tell("It works once, until \(Timestamp.format(invitation.expires)).")
            }
        case "delete":
            let identity = try directory.find(invocation.required(Self.who))
            try invocation.confirm("This deletes \(identity.identifier), and revokes its devices.", byTyping: "delete")
            try directory.delete(identity.id)
        default:
            try Self.list(directory, asJSON: invocation.has(.json))
        }
    }

    private static func list(_ directory: Directory, asJSON: Bool) throws {
        let heading = ["ID", "EMAIL", "CREATED"]
        var listing = Listing<IdentitySummary>(
            asJSON
                ? .json(member: nil, element: \.json)
                : .table(heading: heading) { [$0.id.text, $0.identifier, Timestamp.format($0.created)] })
        try directory.forEachPage { try listing.add($0) }
        try listing.finish()
        if listing.isEmpty, !asJSON { try Descriptor.standardOutput.write(Table.text([heading])) }
    }

    /// Root's usual database is the service's, and so the service's settings apply to it.
    private static func configuration(for invocation: Invocation) throws -> Configuration {
        guard geteuid() == 0, !invocation.has(.config), !invocation.has(.database),
            try Files.status(of: systemConfiguration) != nil
        else { return try invocation.configuration() }
        return try Configuration(file: systemConfiguration, isDevelopment: invocation.has(.dev))
    }
}
