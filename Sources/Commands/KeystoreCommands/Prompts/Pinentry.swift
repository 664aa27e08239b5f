import CommandKit
import KeystorePOSIX
import SecretMemory

/// Asks through one of GnuPG's pinentry programs, started anew for each question.
package struct Pinentry: Dialog {
    /// One that has started.
    private struct Running {
        let path: String
        let child: Assuan
        /// Such as `gtk2`, or `gtk2:curses` if that has fallen back to a terminal. Empty if it does not say.
        let flavor: String

        var isTextual: Bool { flavor == "tty" || flavor.hasSuffix("curses") }
        /// In these Enter presses Cancel. In curses and GNOME it presses OK.
        var confirmsSafely: Bool { ["gtk2", "qt", "qt5"].contains(flavor) }
    }

    /// libgpg-error's CANCELED, NOT_CONFIRMED and FULLY_CANCELED.
    private static let refusals: [UInt32] = [99, 114, 198]
    private static let graphical: [String] = ["pinentry-gnome3", "pinentry-qt", "pinentry-gtk-2"]
    private static let startLimit: Duration = .seconds(30)

    private let path: String
    /// Tried in turn if that one opens no window.
    private var alternatives: [String] = []
    private let desktop: Desktop
    private let terminal: Terminal? = Terminal()
    private let locale: TerminalLocale = TerminalLocale()

    /// The program need not exist until there is something to ask.
    package init(path: String, on desktop: Desktop = Desktop()) {
        self.path = path
        self.desktop = desktop
    }

    /// Looks for the program of `--pinentry` as a shell does.
    package init(named name: String) throws(UsageError) {
        guard let path = Desktop().path(of: name) else {
            throw UsageError("there is no program '\(name)'", nextStep: "Install it, or correct --pinentry.")
        }
        self.init(path: path)
    }

    /// The system's choice, unless that cannot use the display and another can. Nil if none is installed.
    package init?(usualOn desktop: Desktop) {
        let paths = (["pinentry"] + (desktop.hasDisplay ? Self.graphical : [])).compactMap(desktop.path(of:))
        guard let path = paths.first else { return nil }
        self.init(path: path, on: desktop)
        alternatives = Array(paths.dropFirst())
    }

    package func ask(_ question: Question, until ended: Descriptor) throws -> DialogReply {
        let wording = question.wording
        let reply = try converse(wording.title, wording.plainLines, until: ended) { running -> DialogReply in
            let child = running.child
            if let problem = question.problem { _ = try child.send("SETERROR", shown(problem)) }
            _ = try child.send("SETOK", question.answer == .finger ? "Deny" : "Allow")
            _ = try child.send("SETCANCEL", "Deny")
            switch question.answer {
            case .passcode: return DialogReply(try readLine("Passcode:", from: running), to: .passcode)
            case .yesOrNo where running.confirmsSafely:
                return try answer(to: "CONFIRM", from: running) == nil ? .refused : .allowed
            case .yesOrNo: return DialogReply(try readLine("Type y to allow:", from: running), to: .yesOrNo)
            case .finger:
                _ = try answer(to: "CONFIRM --one-button", from: running)
                return .refused
            }
        }
        return reply ?? .abandoned
    }

    /// Asks for a secret of the program's own, for which the daemon has no prompt.
    package func readSecret(_ label: String, explainedBy lines: [String]) throws -> SecretReply {
        try converse("Keystore", lines, until: Wakeup().descriptor) { try readLine(label, from: $0) } ?? .abandoned
    }

    func examine() -> Desktop.PinentryState {
        do {
            let running = try start(quietly: true, until: Wakeup().descriptor)
            running.child.stop()
            return running.isTextual || !desktop.hasDisplay
                ? .textOnly(path: running.path) : .graphical(path: running.path)
        } catch {
            return .broken(path: path, cause: Failure(error, otherwise: "").cause)
        }
    }

    /// Sets up a dialog, which `body` then opens. Nil if `ended` became readable first.
    private func converse<Reply>(
        _ title: String, _ lines: [String], until ended: Descriptor, _ body: (Running) throws -> Reply
    ) throws -> Reply? {
        func run() throws -> Reply {
            let running = try start(quietly: false, until: ended)
            let child = running.child
            defer { child.stop() }
            // Each pinentry knows other options, and works without those that it does not know.
            for option in options { _ = try child.send("OPTION", option) }
            _ = try child.send("SETTITLE", title)
            // Without this the user would approve what they have not seen.
            _ = try Self.data(of: child.send("SETDESC", lines.map(shown).joined(separator: "\n")), from: running.path)
            return try body(running)
        }
        do {
            return try terminal?.lend(run) ?? run()
        } catch is Assuan.Abandoned {
            return nil
        }
    }

    private func start(quietly: Bool, until ended: Descriptor) throws -> Running {
        for candidate in alternatives.isEmpty ? [] : [path] + alternatives {
            guard let running = try? start(candidate, quietly: true, until: ended) else { continue }
            guard running.isTextual else { return running }
            running.child.stop()
        }
        return try start(path, quietly: quietly, until: ended)
    }

    private func start(_ path: String, quietly: Bool, until ended: Descriptor) throws -> Running {
        let child = try Assuan(starting: path, environment: desktop.environment, quietly: quietly, until: ended)
        child.deadline = Clocks.monotonic + Self.startLimit
        defer { child.deadline = nil }
        do {
            _ = try Self.data(of: child.receive(), from: path)
            let flavor = try? Self.data(of: child.send("GETINFO flavor"), from: path)
            return Running(
                path: path, child: child, flavor: flavor?.withBytes { String(decoding: $0, as: UTF8.self) } ?? "")
        } catch {
            child.stop()
            throw error
        }
    }

    private func readLine(_ label: String, from running: Running) throws -> SecretReply {
        _ = try running.child.send("SETPROMPT", label)
        guard let secret = try answer(to: "GETPIN", from: running), !secret.isEmpty else { return .declined }
        return .given(secret)
    }

    /// Nil if the user refuses.
    private func answer(to command: String, from running: Running) throws -> SecretBytes? {
        let response = try running.child.send(command)
        if case .error(let code, _) = response, Self.refusals.contains(code) { return nil }
        return try Self.data(of: response, from: running.path)
    }

    private func shown(_ text: String) -> String { terminal == nil ? text.printable : locale.shown(text) }

    /// A pinentry that draws on a terminal has to be told of it, since its standard streams carry the protocol.
    private var options: [String] {
        guard terminal != nil else { return [] }
        return [
            "ttyname=/dev/tty", Environment.value(of: "TERM").map { "ttytype=\($0)" }, "lc-ctype=\(locale.name)",
        ]
        .compactMap(\.self)
    }

    private static func data(of response: Assuan.Response, from path: String) throws(Failure) -> SecretBytes {
        switch response {
        case .ok(let data): return data
        case .error(_, let text):
            throw Failure(
                cause: "\(path) cannot ask: \(text)",
                nextStep: "Give it a display or a terminal, or choose another with --pinentry.")
        }
    }
}
