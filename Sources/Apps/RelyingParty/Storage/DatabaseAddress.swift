import Glibc
import KeystoreDatabase
import KeystorePOSIX
import KeystoreText

/// Where the server's data lies.
package enum DatabaseAddress: Sendable {
    case sqlite(path: String)
    case postgreSQL(url: String)

    /// What was given on the command line, else the configuration's `dsn`, else a file in the usual place.
    package init(_ given: String?, _ configuration: Configuration) throws {
        let text = try given ?? configuration.dsn ?? Self.usualFolder() + "/devicebind.db"
        guard Self.isURL(text) else {
            self = .sqlite(path: text)
            return
        }
        let scheme = text.prefix { $0 != ":" }.lowercased()
        let url = scheme + text.drop { $0 != ":" }
        guard ["postgres", "postgresql"].contains(scheme), let settings = PostgreSQL.settings(in: url) else {
            throw SetupError(
                "the database's URL is not one that libpq reads",
                nextStep: "Give postgres://USER@HOST/NAME, or the path of an SQLite file.")
        }
        guard settings["password"] == nil, settings["sslpassword"] == nil else {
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

    static func isURL(_ text: String) -> Bool { text.contains("/") && text.prefix { $0 != "/" }.last == ":" }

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
