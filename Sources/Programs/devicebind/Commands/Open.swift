import ChildProcess
import CommandKit
import DeviceBinding
import Glibc
import KeystoreJSON
import KeystorePOSIX
import KeystoreText

struct OpenCommand: Subcommand {
    private static let url: Argument = Argument("URL", summary: "The app's page, such as https://wiki.example.org/")
    private static let print: Option = Option("print", summary: "Print the link, and open nothing")
    private static let prefix: String = "open-"
    /// By then a link has expired.
    private static let keptSeconds: Int = 120

    let declaration: Command = Command(
        "open", summary: "Open an app in the browser, signed in",
        discussion: [
            "It needs a session that this device's key has signed: run 'login' or 'step-up' first. The browser stays "
                + "signed in at that app until the session ends.",
            "The browser gets a link that works once, within a minute. It is a secret, so xdg-open is given a private "
                + "file that leads to it. If a sandboxed browser cannot read that file, use --print and paste the link.",
        ],
        arguments: [url], options: [print],
        examples: [Example("Go to the wiki", "devicebind open https://wiki.example.org/")])

    func run(_ context: Context) throws {
        let account = try context.account()
        let link = try account.browserLink(to: context.invocation.required(Self.url))
        guard !context.invocation.has(Self.print) else {
            return try context.reveal(link, in: JSON(["url": SecretText(utf8: link)]))
        }
        let runtime = Environment.folder("XDG_RUNTIME_DIR").map { "\($0)/devicebind" }
        let page = try writePage(leadingTo: link, in: runtime ?? account.folder)
        do {
            try launch(page)
        } catch {
            try? Files.remove(page)
            throw error
        }
        try context.report(rows: [])
    }

    /// xdg-open may end before the browser has read the page, so a later call removes it.
    private func writePage(leadingTo link: SecretBytes, in folder: String) throws -> String {
        try Files.makeFolder(folder, mode: 0o700)
        for name in try Files.list(folder) where name.hasPrefix(Self.prefix) && name.hasSuffix(".html") {
            guard let made = try Files.status(of: "\(folder)/\(name)")?.modified,
                abs(Clocks.wall - made) > Self.keptSeconds
            else { continue }
            try Files.remove("\(folder)/\(name)")
        }
        let path =
            "\(try Files.resolve(folder))/\(Self.prefix)\((0..<16).map { _ in UInt8.random(in: 0...255) }.hex).html"
        let start = #"<!DOCTYPE html><title>Signing in</title><meta http-equiv="refresh" content="0; url="#
        try Descriptor(opening: path, flags: O_WRONLY | O_CREAT | O_EXCL, mode: 0o600)
            .write(SecretBytes(joining: Array(start.utf8), link, Array("\">\n".utf8)))
        return path
    }

    private func launch(_ page: String) throws(Failure) {
        let cause: String
        do {
            let status = try Child(["xdg-open", page]).wait()
            guard status != 0 else { return }
            cause = "xdg-open ended with status \(status)"
        } catch {
            cause = error.description
        }
        throw Failure("NoBrowser", cause: cause, nextStep: "Add --print, and paste the link into your browser.")
    }
}
