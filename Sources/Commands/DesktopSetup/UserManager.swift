import ChildProcess
import KeystorePOSIX

/// The user's systemd.
struct UserManager {
    /// The variables that its services start with.
    let environment: [String: String]

    /// Nil if none answers.
    init?() {
        guard let text = try? Child.output(of: Self.words("show-environment")) else { return nil }
        let pairs = text.split(separator: "\n").map { $0.split(separator: "=", maxSplits: 1).map(String.init) }
        environment = Dictionary(pairs.filter { $0.count == 2 }.map { ($0[0], $0[1]) }) { first, _ in first }
    }

    func isActive(_ unit: String) -> Bool { property("ActiveState", of: unit) == "active" }

    func isEnabled(_ unit: String) -> Bool { property("UnitFileState", of: unit) == "enabled" }

    /// Why the unit cannot be enabled. Nil if it can.
    func obstacle(to unit: String) -> String? {
        switch property("LoadState", of: unit) {
        case "loaded": nil
        case "masked": "\(unit) is masked, so it is left alone."
        default: "systemd cannot load \(unit). Install keystored's user units."
        }
    }

    func change(_ arguments: String...) -> Change { Change(running: ["systemctl", "--user", "--quiet"] + arguments) }

    private func property(_ name: String, of unit: String) -> String? {
        (try? Child.output(of: Self.words("show", "--value", "--property=\(name)", unit)))?
            .split(separator: "\n").first.map(String.init)
    }

    private static func words(_ arguments: String...) -> [String] { ["systemctl", "--user"] + arguments }
}
