import CommandKit
import KeystorePOSIX

/// Where the user keeps their configuration.
package struct Home {
    let folder: String
    let configuration: String
    let data: String

    package init() throws(UsageError) {
        guard let folder = Environment.value(of: "HOME"), folder.hasPrefix("/") else {
            throw UsageError("HOME does not name a folder", nextStep: "Run this as yourself, in your own login.")
        }
        self.folder = folder
        configuration = Self.folder(in: "XDG_CONFIG_HOME") ?? "\(folder)/.config"
        data = Self.folder(in: "XDG_DATA_HOME") ?? "\(folder)/.local/share"
    }

    private static func folder(in variable: String) -> String? {
        Environment.value(of: variable).flatMap { $0.hasPrefix("/") ? $0 : nil }
    }

    func file(_ name: String) -> UserFile { UserFile(path: "\(folder)/\(name)") }

    func configuration(_ name: String) -> UserFile { UserFile(path: "\(configuration)/\(name)") }
}
