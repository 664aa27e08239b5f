import CommandKit
import KeystorePOSIX

/// Where the user keeps their configuration.
package struct Home {
    let folder: String
    let configuration: String

    package init() throws(UsageError) {
        guard let folder = Environment.value(of: "HOME"), folder.hasPrefix("/") else {
            throw UsageError("HOME does not name a folder", nextStep: "Run this as yourself, in your own login.")
        }
        self.folder = folder
        configuration =
            Environment.value(of: "XDG_CONFIG_HOME").flatMap { $0.hasPrefix("/") ? $0 : nil } ?? "\(folder)/.config"
    }

    func file(_ name: String) -> UserFile { UserFile(path: "\(folder)/\(name)") }

    func configuration(_ name: String) -> UserFile { UserFile(path: "\(configuration)/\(name)") }
}
