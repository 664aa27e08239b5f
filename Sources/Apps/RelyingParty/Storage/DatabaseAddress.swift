import Glibc
import KeystoreDatabase
import KeystorePOSIX
import KeystoreText

/// Where the server's data lies.
package enum DatabaseAddress: Sendable {
    case sqlite(path: String)
    /// A URL, or libpq's `host=… dbname=…`. It holds no password.
    case postgreSQL(url: String)

    private static let otherNames: [String] = ["memory", "mysql", "cockroach", "sqlite", "postgres", "postgresql"]

    /// What was given on the command line, else the configuration's `dsn`, else a file in the usual place.
    ///
    /// No error quotes the text, since any part of it may be a password.
    package init(_ given: String?, _ configuration: Configuration) throws {
        guard let text = given ?? configuration.dsn else {
            self = try .sqlite(path: Self.usualFolder() + "/devicebind.db")
            return
        }
        guard !Self.isPath(text) else {
            self = .sqlite(path: text)
            return
        }
        let trimmed = text.withoutSurroundingBlanks
        let scheme = trimmed.prefix(while: \.isLetter)
        let rest = trimmed[scheme.endIndex...]
        let url = rest.first == ":" ? scheme.lowercased() + rest : trimmed
        guard let settings = PostgreSQL.settings(in: url) else { throw Self.unreadable(url) }
        guard !Self.mayHoldPassword(settings) else {
            throw SetupError(
                "the database's URL holds a password",
                nextStep: "Put it in a libpq password file, and add ?passfile=PATH to the URL.")
        }
        guard [nil, "any", "primary", "read-write"].contains(settings["target_session_attrs"]) else {
            throw SetupError(
                "the database's URL asks for a host that may take no writes", nextStep: "Remove target_session_attrs.")
        }
        // libpq's default takes any certificate, or none, without a word.
        guard Self.isLocal(settings) || settings["sslmode"] != nil || Environment.value(of: "PGSSLMODE") != nil else {
            throw SetupError(
                "the database may be on another host, and its URL does not say how to protect the way there",
                nextStep: "Add ?sslmode=verify-full, or sslmode=disable on a network that you trust.")
        }
        self = .postgreSQL(url: url)
    }

    /// Whatever may be meant for another database is no path, unless it starts as only a path does.
    static func isPath(_ text: String) -> Bool {
        guard !text.contains("://") else { return false }
        return ["/", "./", "../"].contains(where: text.hasPrefix)
            || !(text.contains { ":=@$".contains($0) }
                || otherNames.contains(text.withoutSurroundingBlanks.lowercased()))
    }

    /// The folder for the server's other files, which only SQLite has.
    var folder: String? {
        if case .sqlite(let path) = self { Files.parent(of: path) } else { nil }
    }

    var name: String {
        if case .sqlite(let path) = self { path } else { "PostgreSQL" }
    }

    /// SQLite has one writer, and threads queue better for a connection than for its lock.
    var connections: Int { folder == nil ? 8 : 1 }

    func connect() throws -> any Connection {
        switch self {
        case .sqlite(let path): try SQLite.openForServer(path)
        case .postgreSQL(let url): try PostgreSQL(url: url)
        }
    }

    private static func unreadable(_ text: String) -> SetupError {
        let kind = text.lowercased().drop { $0 == ":" }.prefix(while: \.isLetter)
        return switch kind {
        case "memory", "mysql", "mariadb", "cockroach":
            SetupError(
                "this server has no \(kind) database", nextStep: "Give postgres://USER@HOST/NAME, or a file's path.")
        case "sqlite", "file":
            SetupError("an SQLite database is not named by a URL", nextStep: "Give its path alone, as /PATH or ./PATH.")
        default:
            SetupError(
                "the database's address is not one that libpq reads",
                nextStep: "Give postgres://USER@HOST/NAME without Kratos's max_conns and the like, or a file as ./PATH."
            )
        }
    }

    /// Also where libpq has misread one as part of another setting, which its errors would quote. It takes
    /// `host=a;password=b` for one host, and in `//user:pass/word@host` finds a port and a database.
    private static func mayHoldPassword(_ settings: [String: String]) -> Bool {
        settings["password"] != nil || settings["sslpassword"] != nil
            || (settings["port"] != nil && settings["dbname"]?.contains("@") == true)
            || settings.values.contains { value in
                ["password=", "pwd=", "://"].contains { value.lowercased().contains($0) }
            }
    }

    /// libpq takes what the URL leaves out from a service's file, which is not looked at here, and then from `PGHOST`
    /// and its like. Where an entry of `hostaddr` is empty, that of `host` counts.
    private static func isLocal(_ settings: [String: String]) -> Bool {
        func entries(_ name: String) -> [String] {
            (settings[name] ?? Environment.value(of: "PG" + name.uppercased()))?.commaSeparatedItems ?? [""]
        }
        let addresses = entries("hostaddr")
        return entries("service") == [""]
            && (addresses + (addresses.contains("") ? entries("host") : [])).allSatisfy {
                [nil, "/", "@"].contains($0.first) || $0 == "localhost" || IPAddress($0)?.isLoopback == true
            }
    }

    private static func usualFolder() throws(SetupError) -> String {
        if let given = Environment.value(of: "STATE_DIRECTORY") { return String(given.prefix { $0 != ":" }) }
        if geteuid() == 0 { return "/var/lib/devicebind-server" }
        let home = Environment.value(of: "HOME").map { $0 + "/.local/state" }
        guard let state = Environment.value(of: "XDG_STATE_HOME") ?? home else {
            throw SetupError("there is no home folder for the database", nextStep: "Add --database PATH.")
        }
        return state + "/devicebind-server"
    }
}
