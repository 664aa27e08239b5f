import CommandKit
import KeystoreAttestation
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import RelyingParty

struct Machines: Subcommand {
    private static let id: Argument = Argument("ID", summary: "What 'keystorectl machine-id' prints on the machine")
    private static let name: Argument = Argument("NAME", summary: "What apps see: 1 to 63 of a-z, 0-9, '.' and '-'")
    private static let which: Argument = Argument("MACHINE", summary: "Its id, or a name for all the ids that have it")
    private static let heading: [String] = ["ID", "NAME", "STATE", "KEYS", "LAST_LOGIN"]

    let declaration: Command = Command(
        "machine", summary: "Manage the list of machines", options: [.database],
        examples: [Example("See the fleet", "devicebind-server machine list")],
        subcommands: [
            Command(
                "add", summary: "List a machine, or rename it", arguments: [id, name],
                examples: [Example("List a laptop", "devicebind-server machine add \"$id\" laptop-17")]),
            Command(
                "list", summary: "Show the listed and the revoked machines",
                examples: [Example("With their keys", "devicebind-server machine list --json")]),
            Command(
                "revoke", summary: "Remove a machine's keys, and refuse new ones",
                discussion: [
                    "Everyone who has had a key there is signed out everywhere, and their invitations end. The machine's leased vaults are destroyed "
                        + "when it next reaches the server."
                ],
                arguments: [which], options: [.yes],
                examples: [Example("After a theft", "devicebind-server machine revoke laptop-17")]),
            Command(
                "delete", summary: "Forget a revoked machine, so that it can enrol or be listed again", arguments: [id],
                options: [.yes], examples: [Example("When it is back", "devicebind-server machine delete \"$id\"")]),
        ])

    func run(_ invocation: Invocation) throws {
        func value(_ argument: Argument) throws -> String {
            try invocation.required(argument).withoutLeadingMarks.withoutSurroundingBlanks
        }
        try Administration.perform(invocation) { admin in
            let machines = MachineList(admin.store)
            switch invocation.path.last {
            case "add":
                let machine = try machines.add(value(Self.id), name: value(Self.name))
                try Descriptor.standardOutput.write(
                    invocation.has(.json) ? machine.line : Table.text([Self.row(machine)]))
                admin.tellWhereAdded()
            case "revoke":
                try invocation.confirmOnTerminal(
                    "This removes all keys on \(value(Self.which)), and destroys its leased vaults.", byTyping: "revoke"
                )
                let revoked = try machines.revoke(value(Self.which))
                try admin.list({ try $0(revoked.machines) }, heading: Self.heading, row: Self.row)
                admin.tell("Keys removed: \(revoked.keys).")
            case "delete":
                try invocation.confirmOnTerminal("This forgets that \(value(Self.id)) is revoked.", byTyping: "delete")
                try machines.delete(value(Self.id))
            default: try admin.list(machines.forEachPage, heading: Self.heading, row: Self.row)
            }
        }
    }

    private static func row(_ machine: Machine) -> [String] {
        [
            machine.id.text, machine.name ?? "-", machine.state.rawValue, String(machine.keys.count),
            machine.keys.map(\.lastLogin).max().map(Timestamp.format) ?? "-",
        ]
    }
}
