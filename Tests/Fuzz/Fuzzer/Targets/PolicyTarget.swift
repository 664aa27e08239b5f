import Glibc
import KeystoreCore
import KeystorePOSIX
import KeystoreText

@testable import KeystorePolicyFiles
@testable import LinuxHost

/// Text that people or the kernel write: policy files, listings of /proc, names, durations, times and typed lines.
struct PolicyTarget: FuzzTarget {
    let file: ScratchFile

    init() throws { file = try ScratchFile(Self.path) }

    func run(_ input: [UInt8]) throws {
        if input.contains(UInt8(ascii: "=")) { readPolicy(input) }
        if input.count > 16, input.contains(UInt8(ascii: ":")) { try readServerSettings(input) }
        guard input.count <= 300 else { return }
        readProcess(input)
        try readWords(input)
        try readAddresses(input)
    }

    private func configuration(in bytes: [UInt8]) -> Configuration? {
        guard let lines = try? INILine.split(bytes) else { return nil }
        var builder = ConfigurationBuilder()
        builder.read(lines, from: "fuzzed.conf")
        do {
            return try builder.finish()
        } catch {
            expect(!error.description.unicodeScalars.contains(where: \.altersDisplay), "a fault can be logged")
            return nil
        }
    }

    private func readPolicy(_ input: [UInt8]) {
        guard let read = configuration(in: input) else { return }
        let saved = "\u{FEFF}".ascii + input.flatMap { $0 == 0x0A ? "\r\n".ascii : [$0] }
        expect(configuration(in: saved) == read, "a BOM and CRLF change nothing")
        let lines = read.sections.flatMap { ["[\($0.heading)]"] + $0.settings.map { "\($0.key)=\($0.value)" } }
        // A list can outgrow a line when it is spelt out.
        guard lines.allSatisfy({ $0.utf8.count < 190 }) else { return }
        expect(configuration(in: lines.joined(separator: "\n").ascii) == read, "a policy reads as it is shown")
    }

    private func readProcess(_ input: [UInt8]) {
        let group = ControlGroup(listing: input, root: [])
        expect(group.app.map(AppID.isValid) != false, "a policy can name every app")
        expect(group.app == nil || group.claimedApp != nil, "an app is among the claims")
        _ = (ControlGroup.root(initListing: input), ProcessStat(input), SecurityLabel.read(input).map(AppID.ofSnap))
    }

    private func readWords(_ input: [UInt8]) throws {
        let text = input.string
        if let seconds = TimeSpan.parse(text), seconds < 86_400 << 31 {
            expect(TimeSpan.parse(TimeSpan.format(seconds)) == seconds, "a duration reads what it wrote")
        }
        if let time = Timestamp.parse(text), case let written = Timestamp.format(time), written.first != "@" {
            expect(Timestamp.parse(written) == time, "a time reads what it wrote")
        }
        if let owner = Owner(text) { expect(owner.description.ascii == input, "an owner has one spelling") }
        expect(!text.quotedForDisplay.unicodeScalars.contains { $0.altersDisplay || $0 == "<" }, "a quotation is inert")
        if input.secret.isPlainText { expect(!input.contains(0x1B), "plain text has no escape") }
        for word in (try? ShellLine.words(of: input.secret, limit: 5)) ?? [] { _ = try? ShellLine.text(word) }
    }
}
