import CommandKit
import Glibc
import KeystoreJSON
import KeystorePOSIX
import RelyingParty

/// What `identity` and `machine` work on: the database itself, whether or not a server runs.
struct Administration {
    private static let systemConfiguration: String = "/etc/devicebind-server/config.yml"

    let invocation: Invocation
    let configuration: Configuration
    let store: Store
    private let address: DatabaseAddress

    static func perform(_ invocation: Invocation, _ work: (Administration) throws -> Void) throws {
        let configuration = try configuration(for: invocation)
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
        try work(Administration(invocation: invocation, configuration: configuration, store: store, address: address))
    }

    /// For a person. With `--json` it says nothing.
    func tell(_ message: String) {
        if !invocation.has(.json) { invocation.tell(message) }
    }

    /// Without sudo the usual place is the user's own, which the service never reads.
    func tellWhereAdded() {
        if !invocation.has(.database), case .sqlite(let path) = address { tell("Added to \(path).") }
    }

    func list<Item: JSONEncodable>(
        _ pages: (([Item]) throws -> Void) throws -> Void, heading: [String], row: @escaping (Item) -> [String]
    ) throws {
        let asJSON = invocation.has(.json)
        var listing = Listing<Item>(asJSON ? .json(member: nil, element: \.json) : .table(heading: heading, row: row))
        try pages { try listing.add($0) }
        try listing.finish()
        if listing.isEmpty, !asJSON { try Descriptor.standardOutput.write(Table.text([heading])) }
    }

    /// Root's usual database is the service's, and so the service's settings apply to it.
    private static func configuration(for invocation: Invocation) throws -> Configuration {
        let isServices =
            try geteuid() == 0 && !invocation.has(.config) && !invocation.has(.database)
            && Files.status(of: systemConfiguration) != nil
        return try Configuration(
            file: isServices ? systemConfiguration : invocation[.config], isDevelopment: invocation.has(.dev),
            signsTokens: false)
    }
}
