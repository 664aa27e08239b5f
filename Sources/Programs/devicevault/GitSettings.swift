import Glibc
import KeystorePOSIX
import KeystoreText

/// Git's settings, as git itself reads them from its files and from the environment that it gives a helper.
enum GitSettings {
    /// Whether `credential.interactive` is off, for everything or for this URL. Git looks only at the first, so a setting
    /// for one URL does not undo what `git maintenance` asks for.
    static func forbidsQuestions(about url: String) -> Bool {
        let name = "credential.interactive"
        return [["--get", name], ["--get-urlmatch", name, url]].contains {
            ["false\n", "never\n"].contains(try? output(of: ["git", "config", "--type=bool-or-str"] + $0))
        }
    }

    private static func output(of command: [String]) throws -> String {
        let (ours, child) = try Child.connected(command, through: STDOUT_FILENO, silent: true)
        let text = try ours.readToEnd(limit: 4096)
        _ = try child.wait()
        return String(decoding: text, as: UTF8.self)
    }
}
