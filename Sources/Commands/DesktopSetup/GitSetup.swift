import ChildProcess
import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystorePOSIX
import SSHWire

/// Has git sign commits with a key that the agent does not offer, so that no forwarded agent and no sandboxed app
/// reaches it.
package struct GitSetup {
    package static let alias: String = GitSigner.prefix + "signing"
    /// A user who has set any of these has chosen how to sign. Git prints names in lower case.
    private static let choices: String =
        #"^(user\.signingkey|(commit|tag)\.gpgsign|gpg\.(format|program|(ssh|openpgp|x509)\.program|ssh\.defaultkeycommand))$"#

    private let home: Home
    private let keystore: Keystore

    /// `program` is the path of keystorectl.
    package static func plan(in home: Home, _ keystore: Keystore, program: String) throws -> Plan {
        guard (try? Child.output(of: ["git", "--version"])) != nil else {
            return Plan(remarks: ["git is not installed. Run this again once it is."])
        }
        return try GitSetup(home: home, keystore: keystore).plan(program: program)
    }

    private func plan(program: String) throws -> Plan {
        let present = try Self.settings(matching: Self.choices)
        // Setup names its key first. Without that, the same settings are the user's own, such as for GnuPG.
        let hasBegun = present.contains { $0.name == "user.signingkey" }
        if let own = try (present + conditionalChoices()).first(where: { !hasBegun || !Self.isOurs($0) }) {
            return Plan(remarks: [
                "You have set \(own.name) yourself, so git is left alone. The manual's setup.md has the settings."
            ])
        }
        var changes: [Change] = []
        func set(_ name: String, _ value: String) {
            guard !present.contains(where: { $0.name == name.lowercased() }) else { return }
            changes.append(Change(running: ["git", "config", "--global", name, value]))
        }
        let line = try publicKey()
        if line == nil {
            changes.append(
                Change([
                    "Make the key \(Self.alias). It signs for your own programs without asking, and shows a notice each time."
                ]) {
                    _ = try keystore.createKey(Self.alias, .p256, attributes: ["notify": "yes"])
                })
        }
        if line == nil || present.last(where: { $0.name == "user.signingkey" })?.value != line.map({ "key::\($0)" }) {
            changes.append(
                Change(["Run: git config --global user.signingKey 'key::\(line ?? "(its public key)")'"]) {
                    try Change.run(["git", "config", "--global", "user.signingKey", "key::\(try publicKey() ?? "")"])
                })
        }
        changes += try trust(line)
        let signer = present.last { $0.name == "gpg.ssh.program" }?.value
        if try signer.map({ try $0.hasPrefix("/") && Files.status(of: $0) == nil }) ?? true {
            changes.append(Change(running: ["git", "config", "--global", "gpg.ssh.program", program]))
        }
        set("gpg.format", "ssh")
        // Last, so that commits keep working if an earlier change fails.
        set("commit.gpgSign", "true")
        return Plan(changes: changes)
    }

    /// Lets `git verify-commit` know the key. A list of signers that the user has chosen is theirs to add to.
    private func trust(_ line: String?) throws -> [Change] {
        let file = home.configuration("git/allowed_signers")
        let chosen = try Self.settings(matching: #"^gpg\.ssh\.allowedsignersfile$"#).last?.value
        guard chosen == nil || chosen == file.path else { return [] }
        let email = try Self.settings(matching: #"^user\.email$"#).last?.value
        let start = "\(email.flatMap { "/\($0)".isPlainPath && !$0.isEmpty ? $0 : nil } ?? "*") namespaces=\"git\""
        var changes: [Change] = []
        if try line.map(file.mentions) != true {
            changes.append(
                Change(file.adding(["\(start) \(line ?? "(its public key)")"]).lines) {
                    try file.add(["\(start) \(try publicKey() ?? "")"])
                })
        }
        if chosen == nil {
            changes.append(Change(running: ["git", "config", "--global", "gpg.ssh.allowedSignersFile", file.path]))
        }
        return changes
    }

    /// Nil if there is no key yet.
    private func publicKey() throws -> String? {
        do {
            return try GitSigner.publicHalf(of: keystore.key(Self.alias, for: .sign)).sshLine(comment: Self.alias)
        } catch KeystoreError.keyNotFound {
            return nil
        }
    }

    private typealias Setting = (name: String, value: String)

    private static func isOurs(_ setting: Setting) -> Bool {
        switch setting.name {
        case "user.signingkey": setting.value.hasPrefix("key::") && setting.value.hasSuffix(" \(alias)")
        case "gpg.ssh.program": Files.name(of: setting.value) == "keystorectl"
        case "gpg.format": setting.value == "ssh"
        case "commit.gpgsign": setting.value == "true"
        case "tag.gpgsign": true
        default: false
        }
    }

    /// Those in files that git reads only in some repositories. A relative path starts at the file that names it.
    private func conditionalChoices() throws -> [Setting] {
        try Self.settings(matching: #"^includeif\..*\.path$"#, "--type=path")
            .flatMap {
                $0.value.hasPrefix("/")
                    ? [$0.value] : [home.file($0.value).path, home.configuration("git/\($0.value)").path]
            }
            .flatMap { try Self.settings(matching: Self.choices, "--includes", "--file=\($0)") }
    }

    /// As git reads them outside any repository. It exits 1 when nothing matches.
    private static func settings(matching pattern: String, _ options: String...) throws -> [Setting] {
        let words = ["git", "--git-dir=/dev/null", "config", "--null"] + options + ["--get-regexp", pattern]
        guard let text = try Child.output(of: words, accepting: [0, 1]) else {
            throw Failure(cause: "git cannot read its configuration", nextStep: "'git config --list' says why.")
        }
        return text.split(separator: "\0").map {
            (String($0.prefix { $0 != "\n" }), String($0.drop { $0 != "\n" }.dropFirst()))
        }
    }
}
