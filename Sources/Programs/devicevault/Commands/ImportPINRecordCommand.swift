import CommandKit
import KeystoreJSON
import OfflineVault

struct ImportPINRecordCommand: Subcommand {
    private static let file: Argument = Argument("FILE", kind: .file, summary: "The record, in JSON")
    private static let name: Option = Option(
        "name", value: "NAME", default: "imported/root-key", summary: "The new record's name")

    let declaration: Command = Command(
        "import-pin-record", summary: "Move a password manager's root key from behind its PIN into the vault",
        discussion: [
            "The file has salt, rounds, pwNorm and keyMaterial. Whoever copies it can find its PIN in hours, so delete it afterwards. The root key becomes the field 'key' of a new record."
        ],
        arguments: [file], options: [name, .recordPINFile] + Option.unlocking,
        examples: [Example("Import a record", "devicevault import-pin-record pin-record.json")])

    func run(_ context: Context) throws {
        let path = try context.invocation.required(Self.file)
        let name = try context.invocation.required(Self.name)
        let record = try PINRecord(reading: context.input(path))
        // A vault that cannot take the key asks for nothing.
        let vault = try context.vault()
        switch try vault.status().state {
        case .unenrolled: throw VaultError.notEnrolled
        case .stale: throw VaultError.stale
        default: break
        }
        let rootKey = try record.rootKey(
            pin: context.secret("the record's PIN", from: .recordPINFile, purpose: "Import the record in \(path)."))
        try context.unlock().add(rootKey: rootKey, as: name)
        try context.report(
            JSON(["name": name, "field": PINRecord.field]),
            rows: [["The root key is the field '\(PINRecord.field)' of '\(name)'. Delete the file and its copies."]])
    }
}
