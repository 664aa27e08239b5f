import Testing

@testable import KeystoreCommands

/// From the process outward. `|` ends a process group, and `||` a session too.
private func party(_ lineage: String) -> Provenance.Party {
    var group: Int32 = 0
    var session: Int32 = 0
    return Provenance.Party(
        lineage: lineage.split(separator: " ").compactMap { word in
            if word == "||" { session += 1 }
            guard word.hasPrefix("|") else { return .init(name: String(word), group: group, session: session) }
            group += 1
            return nil
        })
}

@Test(arguments: [
    ("ssh sh git git | zsh || kitty sway", Provenance.Party.program(name: "git", tool: "ssh", parents: ["kitty"])),
    ("ssh-keygen git make | bash || sshd", .program(name: "git", tool: "ssh-keygen", parents: ["make", "sshd"])),
    ("ssh | bash || kitty", .program(name: "ssh", parents: ["kitty"])),
    ("ssh || kitty", .program(name: "ssh", parents: ["kitty"])),
    ("curl make | bash || kitty", .program(name: "curl", parents: ["make", "kitty"])),
    ("bash git | bash", .program(name: "bash", parents: ["git"])),
    ("a b c d e | fish || foot", .program(name: "a", parents: ["b", "c", "foot"])),
    ("firefox gnome-shell || systemd", .program(name: "firefox")),
    ("", .unknown),
])
func aLineageIsCutToWhatTellsWhoAsks(lineage: String, expected: Provenance.Party) {
    #expect(party(lineage) == expected)
}
