import CommandKit
import DBus
import KeystoreAPI
import KeystoreClient
import KeystorePOSIX

/// Keeps the desktop's notifications in step with a queue, and passes on the user's clicks. It belongs to one thread.
///
/// It looks for the server whenever it has something to show and has none, so that one may start late or start again.
/// A prompt that it cannot show goes to a dialog.
final class Notifier {
    private typealias Content = NotificationServer.Content

    private enum Action: String {
        case allow, deny, passcode
        /// Servers give this name to a click on the notification itself.
        case open = "default"

        var button: NotificationServer.Action {
            let label =
                switch self {
                case .allow: "Allow"
                case .deny: "Deny"
                case .passcode: "Use passcode"
                // With a label, some servers would also give it a button.
                case .open: ""
                }
            return NotificationServer.Action(key: rawValue, label: label)
        }
    }

    private struct Asked {
        let id: UInt32
        /// It goes into the title, since a server may merge notifications that read alike.
        let number: Int
        let content: Content
    }

    private let queue: PromptQueue
    private let address: String?
    private let keystore: Keystore
    private let invocation: Invocation
    private var server: NotificationServer?
    /// By the id of the prompt.
    private var asked: [String: Asked] = [:]
    /// The notices that are on the desktop, oldest first.
    private var told: [(id: UInt32, notice: UseNotices.Notice)] = []
    private var failureID: UInt32?

    init(of queue: PromptQueue, on address: String?, for keystore: Keystore, _ invocation: Invocation) {
        self.queue = queue
        self.address = address
        self.keystore = keystore
        self.invocation = invocation
    }

    /// Returns once the queue's watch has ended, with all questions withdrawn.
    func run() {
        while true {
            queue.changed.lower()
            attempt { while let event = try server?.nextEvent() { try handle(event) } }
            let wanted = queue.takeNotifications()
            attempt { try ask(wanted.prompts) }
            for (prompt, _) in wanted.prompts where asked[prompt.id] == nil { queue.move(prompt.id, to: .dialog) }
            if let notice = wanted.notice { tell(notice) }
            if let failure = wanted.failure {
                let content = Content(title: "The keystore cannot open a dialog", lines: [.trusted(failure)])
                attempt { failureID = try connected()?.show(content, replacing: failureID) }
            }
            guard wanted.isOpen else { return }
            attempt {
                if let server { return try server.wait(until: wanted.nextNotice, or: queue.changed.descriptor) }
                _ = try Poll.wait(for: [(queue.changed.descriptor, .input)], until: wanted.nextNotice)
            }
        }
    }

    /// A server that fails is given up, and its questions go to dialogs.
    private func attempt(_ body: () throws -> Void) {
        do {
            try body()
        } catch {
            for id in asked.keys { queue.move(id, to: .dialog) }
            // After one failure to close, the rest would each wait out their time.
            for question in asked.values where (try? server?.close(question.id)) == nil { break }
            forgetServer()
        }
    }

    private func connected() throws(BusError) -> NotificationServer? {
        if server == nil, let address { server = try NotificationServer(on: address) }
        return server
    }

    private func forgetServer() {
        server = nil
        asked = [:]
        told = []
        failureID = nil
    }

    // MARK: Questions

    private func ask(_ prompts: [(prompt: Prompt, provenance: Provenance)]) throws(BusError) {
        for id in asked.keys where !prompts.contains(where: { $0.prompt.id == id }) {
            if let ended = asked.removeValue(forKey: id) { try server?.close(ended.id) }
        }
        guard !prompts.isEmpty, let server = try connected(), server.canAsk else { return }
        for (prompt, provenance) in prompts {
            let before = asked[prompt.id]
            let number = before?.number ?? (asked.values.map(\.number).max() ?? 0) + 1
            let content = Self.content(of: prompt, from: provenance, number: number)
            guard content != before?.content else { continue }
            let id = try server.show(content, replacing: before?.id)
            // With one id for two prompts, a click on one could approve the other.
            guard asked.allSatisfy({ $0.key == prompt.id || $0.value.id != id }) else {
                throw .malformed(method: "Notify")
            }
            asked[prompt.id] = Asked(id: id, number: number, content: content)
            // A server may use the id of a closed notice again, which must not then replace this.
            told.removeAll { $0.id == id }
        }
    }

    private static func content(of prompt: Prompt, from provenance: Provenance, number: Int) -> Content {
        let takesYes = prompt.methods.contains(.presence)
        let wording = Wording(prompt, from: provenance, asking: takesYes ? .yesOrNo : .finger)
        let approving: [Action] = takesYes ? [.allow] : prompt.methods.contains(.passcode) ? [.passcode] : []
        // Deny comes first, for a server that takes the first action as the usual one.
        return Content(
            title: wording.title + (number > 1 ? " (\(number))" : ""), lines: wording.lines,
            actions: ([.deny] + approving + [.open]).map(\.button))
    }

    private func handle(_ event: NotificationServer.Event) throws(BusError) {
        switch event {
        case .serverLeft: forgetServer()
        case .action(let id, let key):
            guard let action = Action(rawValue: key), let prompt = takePrompt(shownAs: id) else { return }
            act(action, on: prompt)
            try server?.close(id)
        case .closed(let id, let byUser):
            told.removeAll { $0.id == id }
            if failureID == id { failureID = nil }
            guard let prompt = takePrompt(shownAs: id) else { return }
            if byUser { act(.deny, on: prompt) } else { queue.move(prompt, to: .dialog) }
        }
    }

    private func takePrompt(shownAs id: UInt32) -> String? {
        asked.firstIndex { $0.value.id == id }.map { asked.remove(at: $0).key }
    }

    private func act(_ action: Action, on prompt: String) {
        do {
            switch action {
            case .passcode, .open: return queue.move(prompt, to: .chosenDialog)
            case .allow: try keystore.approvePrompt(prompt)
            case .deny: try keystore.refusePrompt(prompt)
            }
        } catch .promptNotFound {
            // It has ended meanwhile.
        } catch {
            // It stays a notification, and so is shown again.
            return invocation.tell(error.description)
        }
        queue.move(prompt, to: nil)
    }

    // MARK: Notices

    /// A notice adds to its like that is still on the desktop. With too many there, it takes the oldest one's place.
    private func tell(_ new: UseNotices.Notice) {
        var notice = new
        let like = told.firstIndex { $0.notice.wording == new.wording }
        let replaced = (like ?? (told.count < UseNotices.limit ? nil : 0)).map { told.remove(at: $0) }
        if like != nil, let earlier = replaced?.notice {
            notice.count += earlier.count
            notice.others += earlier.others
        }
        let content = Content(title: notice.wording.title, lines: notice.lines)
        attempt {
            if let id = try connected()?.show(content, replacing: replaced?.id) { told.append((id, notice)) }
        }
        if server == nil { invocation.tell(Phrase(joining: new.lines, with: " ").plain) }
    }
}
