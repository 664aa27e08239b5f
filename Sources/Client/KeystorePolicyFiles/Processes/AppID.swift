/// The names of sandboxed apps: `org.example.App` for a Flatpak, and `snap.firefox` for a snap. The first has at least
/// three parts and the second two, so neither can pass for the other.
package enum AppID {
    static func isValid(_ id: String) -> Bool { isFlatpak(id) || ofSnap(tag: id + ".app") == id }

    /// Flatpak runs an app in `app-flatpak-ID-NUMBER.scope`, and snapd in a unit that starts with its security tag.
    static func of(unit: String) -> String? {
        let prefix = "app-flatpak-"
        let suffix = ".scope"
        guard unit.hasSuffix(suffix) || unit.hasSuffix(".service") else { return nil }
        guard unit.hasPrefix(prefix), unit.hasSuffix(suffix) else {
            return unit.lastIndex(of: ".").flatMap { ofSnap(tag: unescaped(unit[..<$0])) }
        }
        let stem = unit.dropFirst(prefix.count).dropLast(suffix.count)
        return stem.lastIndex(of: "-").map { unescaped(stem[..<$0]) }.flatMap { isFlatpak($0) ? $0 : nil }
    }

    /// A security tag is `snap.NAME.APP` or `snap.NAME[+COMPONENT].hook.HOOK`. It is also the snap's AppArmor label.
    package static func ofSnap(tag: String) -> String? {
        let parts = tag.split(separator: ".", omittingEmptySubsequences: false)
        guard parts.count >= 3, parts[0] == "snap" else { return nil }
        let name = parts[1].prefix { $0 != "+" }
        return name.consists(ofAlphanumericsAnd: "_-") && name == name.lowercased() ? "snap.\(name)" : nil
    }

    private static func isFlatpak(_ id: String) -> Bool {
        let parts = id.split(separator: ".", omittingEmptySubsequences: false)
        return parts.count >= 3 && parts.allSatisfy { $0.consists(ofAlphanumericsAnd: "_-") }
    }

    /// Undoes the `\x2d` of unit names.
    private static func unescaped(_ text: Substring) -> String {
        var rest = Array(text.utf8)[...]
        var bytes: [UInt8] = []
        while let byte = rest.popFirst() {
            if byte == UInt8(ascii: "\\"), rest.count >= 3, rest.first == UInt8(ascii: "x"),
                let escaped = UInt8(String(decoding: rest.prefix(3).dropFirst(), as: UTF8.self), radix: 16)
            {
                bytes.append(escaped)
                rest.removeFirst(3)
            } else {
                bytes.append(byte)
            }
        }
        return String(decoding: bytes, as: UTF8.self)
    }
}

/// What a security module calls a process.
package enum SecurityLabel {
    /// From the kernel's bytes. Nil if there are none.
    package static func read(_ bytes: [UInt8]) -> String? {
        let label = bytes.prefix { $0 != 0 && $0 != UInt8(ascii: "\n") }
        return label.isEmpty ? nil : withoutMode(String(decoding: label, as: UTF8.self))
    }

    /// AppArmor adds the profile's mode, which says nothing of who the process is.
    static func withoutMode(_ label: String) -> String {
        let modes = ["enforce", "complain", "kill", "mixed", "unconfined", "user"].map { " (\($0))" }
        return String(label.dropLast(modes.first(where: label.hasSuffix)?.count ?? 0))
    }
}
