import ChildProcess
import KeystorePOSIX

/// Git's settings, as git itself reads them from its files and from the environment that it gives a helper.
enum GitSettings {
    /// Whether `credential.interactive` is off, for everything or for this URL. Git looks only at the first, so a setting
    /// for one URL does not undo what `git maintenance` asks for.
    static func forbidsQuestions(about url: String) -> Bool {
        let name = "credential.interactive"
        return [["--get", name], ["--get-urlmatch", name, url]].contains {
            ["false\n", "never\n"].contains(try? Child.output(of: ["git", "config", "--type=bool-or-str"] + $0))
        }
    }
}
