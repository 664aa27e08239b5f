import CommandKit
import Glibc
import KeystorePOSIX
import SecretMemory

/// Asks through one of GnuPG's pinentry programs, started anew for each question.
package struct Pinentry: Dialog {
    /// libgpg-error's CANCELED, NOT_CONFIRMED and FULLY_CANCELED.
    private static let refusals: [UInt32] = [99, 114, 198]

    let path: String
    private let terminal: Terminal? = Terminal()
    private let locale: TerminalLocale = TerminalLocale()

    /// Looks for the program as a shell does. Nil if there is none.
    package init?(named name: String) {
        let folders = (Environment.value(of: "PATH") ?? "/usr/bin:/bin").split(separator: ":")
        let candidates = name.contains("/") ? [name] : folders.map { "\($0)/\(name)" }
        guard
            let path = candidates.first(where: {
                access($0, X_OK) == 0 && (try? Files.status(of: $0))?.kind == .regular
            })
        else { return nil }
        self.path = path
    }

    package func ask(_ question: Question, until ended: Descriptor) throws -> SecretReply {
        let label = question.asksForPasscode ? "Passcode:" : nil
        return try lendingTerminal { try converse(question.lines, label, problem: question.problem, until: ended) }
    }

    /// Asks for a secret of the program's own, for which the daemon has no prompt.
    package func readSecret(_ label: String, explainedBy lines: [String]) throws -> SecretReply {
        try lendingTerminal { try converse(lines, label, problem: nil, until: Wakeup().descriptor) }
    }

    private func lendingTerminal(_ body: () throws -> SecretReply) rethrows -> SecretReply {
        guard let terminal else { return try body() }
        return try terminal.lend(body)
    }

    /// Without a label it shows a notice, which the user can only dismiss.
    private func converse(_ lines: [String], _ label: String?, problem: String?, until ended: Descriptor) throws
        -> SecretReply
    {
        let child = try Assuan(starting: path, until: ended)
        defer { child.stop() }
        do {
            _ = try data(of: child.receive())
            // Each pinentry knows other options, and works without those that it does not know.
            for option in options { _ = try child.send("OPTION", option) }
            _ = try child.send("SETTITLE", "Keystore")
            // Without this the user would approve what they have not seen.
            _ = try data(of: child.send("SETDESC", lines.map(shown).joined(separator: "\n")))
            if let problem { _ = try child.send("SETERROR", shown(problem)) }
            _ = try child.send(label == nil ? "SETOK" : "SETPROMPT", label ?? "Refuse")
            let response = try child.send(label == nil ? "CONFIRM --one-button" : "GETPIN")
            if case .error(let code, _) = response, Self.refusals.contains(code) { return .declined }
            let secret = try data(of: response)
            return secret.isEmpty ? .declined : .given(secret)
        } catch is Assuan.Abandoned {
            return .abandoned
        }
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

    private func data(of response: Assuan.Response) throws(Failure) -> SecretBytes {
        switch response {
        case .ok(let data): return data
        case .error(_, let text):
            throw Failure(
                cause: "\(path) cannot ask: \(text)",
                nextStep: "Give it a display or a terminal, or choose another with --pinentry.")
        }
    }
}
