import CommandKit
import Glibc
import KeystoreAPI
import KeystoreCommands
import KeystorePOSIX
import SecretService

/// The files in a user's folders by which the keystore takes gnome-keyring's place.
///
/// gnome-keyring never gives the bus name up, and queues for it. So every way in which it starts to serve secrets is masked.
/// A file that is in the way is moved aside, and comes back afterwards.
package struct SecretServiceSetup {
    private static let mark: String = "# Added by keystorectl secret-service enable."
    private static let aside: String = ".before-keystored"
    /// A link cannot hold the mark, so a file with this ending beside it does.
    private static let markFile: String = ".by-keystored"

    private let keyrings: String
    private let activation: String
    /// With their lines. A unit's mask is a link to /dev/null, and has none.
    private let masks: [(path: String, lines: [String]?)]

    package init(in home: Home) {
        let services = "\(home.data)/dbus-1/services"
        keyrings = "\(home.data)/keyrings"
        activation = "\(services)/\(Names.bus).service"
        masks =
            ["org.gnome.keyring", "org.freedesktop.impl.portal.Secret"].map {
                ("\(services)/\($0).service", Self.service($0, running: "/bin/false"))
            } + ["service", "socket"].map { ("\(home.configuration)/systemd/user/gnome-keyring-daemon.\($0)", nil) } + [
                (
                    "\(home.configuration)/autostart/gnome-keyring-secrets.desktop",
                    [
                        "[Desktop Entry]", "Type=Application", "Name=Secret Storage Service", "Exec=/bin/false",
                        "Hidden=true",
                    ]
                )
            ]
    }

    package var isEnabled: Bool { Self.isOurs(activation) }

    /// The folder of gnome-keyring's files, if it has any.
    package var keyringFolder: String? {
        (try? Files.list(keyrings))?.contains { $0.hasSuffix(".keyring") } == true ? keyrings : nil
    }

    /// The value that the enabled command gives an option.
    package func value(of option: Option) -> String? {
        let lines = isEnabled ? try? UserFile(path: activation).settings() : nil
        return lines?.last?.split(separator: " ").drop { $0 != option.spelling }.dropFirst().first.map(String.init)
    }

    /// `command` is what the bus is to start.
    package func enable(command: [String]) throws {
        // The bus does not have the variable that chose the daemon which holds the imported items.
        let chosen = try Environment.value(of: "KEYSTORED_SOCKET").map {
            ["/usr/bin/env", "KEYSTORED_SOCKET=\(try Files.resolve($0))"]
        }
        let words = (chosen ?? []) + command
        guard words.allSatisfy({ word in word.printable == word && !word.contains { "'\\".contains($0) } }) else {
            throw Failure(
                cause: "the path of keystorectl or of its socket has a quote, a backslash or a control character",
                nextStep: "Move it to a plainer path.")
        }
        let line = words.map { ("/" + $0.filter { $0 != "=" }).isPlainPath ? $0 : "'\($0)'" }.joined(separator: " ")
        for (path, lines) in [(activation, Self.service(Names.bus, running: line))] + masks {
            try Files.makeFolder(Files.parent(of: path), mode: 0o700)
            if !Self.isOurs(path) { try Self.moveAside(path) }
            let file = try PendingFile(at: lines == nil ? path + Self.markFile : path, mode: 0o644)
            try file.descriptor.write(([Self.mark] + (lines ?? [])).map { $0 + "\n" }.joined())
            try file.commit()
            guard lines == nil, !Self.exists(path) else { continue }
            try systemCall("make the link \(path)") { symlink("/dev/null", path) }
            try Files.synchronize(Files.parent(of: path))
        }
        Self.reloadUnits()
    }

    /// Returns whether anything was to be undone. A file that the user has replaced since stays.
    package func disable() throws -> Bool {
        var hasChanged = false
        for path in masks.map(\.path) + [activation] {
            if Self.isOurs(path) {
                try Files.remove(path)
                hasChanged = true
            }
            try Files.remove(path + Self.markFile)
            if !Self.exists(path), Self.exists(path + Self.aside) { try Files.move(path + Self.aside, to: path) }
        }
        if hasChanged { Self.reloadUnits() }
        return hasChanged
    }

    /// For `doctor`. It starts no provider. Nil without a session bus, or if there is nothing to say.
    static func check() -> Check? {
        let isEnabled = (try? Home()).map(Self.init)?.isEnabled ?? false
        guard let address = Desktop().sessionBus, let provider = try? RunningProvider(onBusAt: address, starting: false)
        else {
            return isEnabled
                ? Check("secret-service", .ok, "the keystore serves \(Names.bus) once an app asks for it") : nil
        }
        let queue = ((try? provider.queue()) ?? []).map(\.description).joined(separator: ", ")
        let detail =
            "\(provider.process) has \(Names.bus)" + (queue.isEmpty ? "" : ", and in the queue for it: \(queue)")
        let enable = "Run 'keystorectl secret-service enable', and log in again."
        return switch (provider.isKeystore, queue.isEmpty) {
        case (true, true): Check("secret-service", .ok, detail)
        case (true, false):
            Check(
                "secret-service", .fault, detail,
                nextStep: "That one takes over if the keystore's ends, without your passwords. "
                    + (isEnabled ? "Stop it, and turn off whatever starts it." : enable))
        case (false, _):
            Check(
                "secret-service", .note, detail,
                nextStep: isEnabled
                    ? "Log in again. If it stays so, turn off that program's Secret Service."
                    : "Your apps' passwords are not in the keystore. \(enable)")
        }
    }

    /// What was set aside before moves further aside, so nothing is overwritten.
    private static func moveAside(_ path: String) throws(SystemError) {
        guard exists(path) else { return }
        try moveAside(path + aside)
        try Files.move(path, to: path + aside)
    }

    private static func isOurs(_ path: String) -> Bool {
        if (try? Files.resolve(path)) == "/dev/null" { return exists(path + markFile) }
        return (try? Files.status(of: path))?.kind == .regular
            && (try? Files.read(path, limit: 1 << 16))?.starts(with: mark.utf8) == true
    }

    /// A link counts, wherever it points.
    private static func exists(_ path: String) -> Bool {
        var status = stat()
        return lstat(path, &status) == 0
    }

    private static func service(_ name: String, running command: String) -> [String] {
        ["[D-BUS Service]", "Name=\(name)", "Exec=\(command)"]
    }

    /// The user's systemd can outlast a login, and would then not see the masks.
    private static func reloadUnits() { try? UserManager()?.change("daemon-reload").make() }
}
