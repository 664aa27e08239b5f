import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import Passkeys

struct PasskeysCommand: Subcommand {
    private static let socket: Option = Option(
        "socket", value: "PATH", kind: .file, summary: "Serve HID reports on this seqpacket socket, and make no device")
    private static let site: Argument = Argument("SITE", summary: "The site, as 'keystorectl passkeys list' shows it")
    private static let user: Option = Option("user", value: "NAME", summary: "Only those of this account")

    let declaration: Command = Command(
        "passkeys", summary: "Log in to sites with passkeys in your keystore",
        discussion: ["A passkey dies with this machine. Give each site a second one, on a phone or a security key."],
        examples: [Example("See where you have passkeys", "keystorectl passkeys list")],
        subcommands: [
            Command(
                "serve", summary: "Be a security key for your browsers",
                discussion: [
                    "Runs until it is interrupted, and says on standard error why a request failed. It needs a passcode.",
                    "The user unit keystored-passkeys.service runs it.",
                ],
                options: [socket], examples: [Example("Serve without that unit", "keystorectl passkeys serve")]),
            Command(
                "list", summary: "List your passkeys", examples: [Example("List them", "keystorectl passkeys list")]),
            Command(
                "delete", summary: "Destroy a site's passkeys",
                discussion: ["The site is not told. On a terminal it asks first. It exits 4 if none matches."],
                arguments: [site], options: [user, .yes],
                examples: [Example("Destroy one account's", "keystorectl passkeys delete example.com --user alice")]),
        ])

    func run(_ context: Context) throws {
        switch context.invocation.path.last {
        case "serve": try serve(context)
        case "delete": try delete(context)
        default: try list(context)
        }
    }

    private func serve(_ context: Context) throws {
        try ProcessHardening.apply()
        let signals = try Signals()
        let keystore = try context.connect()
        guard try keystore.userState().hasPasscode else {
            throw Failure(
                "NoPasscode", cause: "you have no passcode, which a passkey asks for",
                nextStep: "Run 'keystorectl setup', or 'keystorectl passcode set'.")
        }
        func serve(on source: Authenticator.Source, announce: () -> Void) throws {
            let authenticator = try Authenticator(on: source, keystore: keystore) { Keystorectl.program.tell($0) }
            announce()
            guard case .relayLost = try authenticator.serve(until: signals.descriptor) else { return }
            throw Failure(cause: "keystored-uhid has ended, and the device with it", nextStep: "Run this again.")
        }
        guard let path = context.invocation[Self.socket] else {
            return try serve(on: .relay(requestDevice())) { context.invocation.tell("serving as a security key") }
        }
        try context.listening(.packets, at: Self.socket, orElse: path) { try serve(on: .listener($0), announce: $1) }
    }

    private func requestDevice() throws -> Descriptor {
        func failure(_ cause: String, _ nextStep: String) -> Failure {
            Failure("NoDevice", cause: cause, nextStep: nextStep)
        }
        let relay: Descriptor
        do {
            relay = try UnixSocket.connect(.packets, to: UHIDRelay.socket)
        } catch {
            throw failure(error.description, "As root, run: systemctl start keystored-uhid.socket")
        }
        let hasGreeted = try Poll.wait(for: [(relay, .input)], until: Clocks.monotonic + .seconds(30))[0]
        let greeting = hasGreeted ? UnixSocket.receivePacket(on: relay, limit: 1)?.first : nil
        switch greeting.flatMap(UHIDRelay.Greeting.init) {
        case .ready: return relay
        case .taken:
            throw failure(
                "another of your programs is your security key already",
                "Use that one, or run 'systemctl --user stop keystored-passkeys.service'.")
        case .full: throw failure("\(UHIDRelay.maxDevices) users have a device already", "Try again when one has left.")
        case .unknownUser: throw failure("your uid has no account on this machine", "Run it as a user who has one.")
        case .failed, nil:
            throw failure("keystored-uhid made no device", "As root, run 'journalctl -u keystored-uhid' to see why.")
        }
    }

    private func list(_ context: Context) throws {
        var listing = Listing<Passkey>(
            context.wantsJSON
                ? .json(member: "passkeys", element: json)
                : .table(heading: ["SITE", "USER", "CREATED", "LAST USED"], row: row))
        try context.connect().forEachPage(prefix: Passkey.prefix) { try listing.add($0.compactMap(Passkey.init)) }
        try listing.finish()
        if listing.isEmpty, !context.wantsJSON {
            context.invocation.tell("there are no passkeys; a site makes one when you choose a security key there")
        }
    }

    private func row(of passkey: Passkey) -> [String] {
        [
            passkey.site.id, passkey.account.name.isEmpty ? "-" : passkey.account.name,
            Timestamp.format(passkey.key.created),
            passkey.isUsable ? passkey.key.lastUsed.map(Timestamp.format) ?? "-" : "UNUSABLE",
        ]
    }

    private func json(of passkey: Passkey) -> JSON {
        JSON([
            "site": passkey.site.id, "user": passkey.account.name, "created": passkey.key.created,
            "lastUsed": passkey.key.lastUsed, "discoverable": passkey.isDiscoverable, "usable": passkey.isUsable,
            "alias": passkey.key.alias,
        ])
    }

    private func delete(_ context: Context) throws {
        let site = try context.invocation.required(Self.site)
        let user = context.invocation[Self.user]
        let keystore = try context.connect()
        let passkeys = try (Site(site).map(keystore.passkeys) ?? []).filter { user.map($0.account.isNamed) ?? true }
        let place = "for '\(site)'" + (user.map { " as '\($0)'" } ?? "")
        guard !passkeys.isEmpty else {
            throw Failure(
                "PasskeyNotFound", cause: "there is no passkey \(place)",
                nextStep: "Give a site and a user as 'keystorectl passkeys list' shows them.", status: .notFound)
        }
        let what = "\(passkeys.count) \(passkeys.count == 1 ? "passkey" : "passkeys") \(place)"
        try context.invocation.confirmOnTerminal(
            "This destroys \(what) for good. Make sure that you have another way to log in there.", byTyping: "delete")
        for key in passkeys.map(\.key) { try keystore.expecting(id: key.id).deleteKey(key.alias) }
        try context.report(JSON(["deleted": passkeys.count]), rows: [["Deleted \(what)."]])
    }
}
